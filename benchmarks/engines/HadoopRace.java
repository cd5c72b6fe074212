import java.io.IOException;
import java.util.HashSet;
import java.util.StringTokenizer;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.IntWritable;
import org.apache.hadoop.io.LongWritable;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.mapreduce.Job;
import org.apache.hadoop.mapreduce.Mapper;
import org.apache.hadoop.mapreduce.Reducer;
import org.apache.hadoop.mapreduce.lib.input.FileInputFormat;
import org.apache.hadoop.mapreduce.lib.input.KeyValueTextInputFormat;
import org.apache.hadoop.mapreduce.lib.map.TokenCounterMapper;
import org.apache.hadoop.mapreduce.lib.output.FileOutputFormat;
import org.apache.hadoop.mapreduce.lib.partition.InputSampler;
import org.apache.hadoop.mapreduce.lib.partition.TotalOrderPartitioner;
import org.apache.hadoop.mapreduce.lib.reduce.IntSumReducer;

/** Hadoop MapReduce, through LocalJobRunner. The arguments are those of __init__.py. */
public class HadoopRace {
  public static class WordsAndOffsets extends Mapper<LongWritable, Text, Text, LongWritable> {
    private final Text word = new Text();

    @Override
    protected void map(LongWritable offset, Text line, Context context)
        throws IOException, InterruptedException {
      for (var words = new StringTokenizer(line.toString()); words.hasMoreTokens(); ) {
        word.set(words.nextToken());
        context.write(word, offset);
      }
    }
  }

  public static class CountDistinct extends Reducer<Text, LongWritable, Text, LongWritable> {
    @Override
    protected void reduce(Text word, Iterable<LongWritable> offsets, Context context)
        throws IOException, InterruptedException {
      var distinct = new HashSet<Long>();
      offsets.forEach(offset -> distinct.add(offset.get()));
      context.write(word, new LongWritable(distinct.size()));
    }
  }

  static Configuration tuned(int cores, long blockSize) {
    var settings = new Configuration();
    settings.set("hadoop.tmp.dir", System.getenv("TMPDIR"));
    settings.set("mapreduce.jobtracker.staging.root.dir", System.getenv("TMPDIR"));
    settings.setInt("mapreduce.local.map.tasks.maximum", cores);
    settings.setInt("mapreduce.local.reduce.tasks.maximum", cores);
    settings.setInt("mapreduce.job.reduces", cores);
    settings.setInt("mapreduce.task.io.sort.mb", 256);
    settings.setInt("mapreduce.client.completion.pollinterval", 50);
    settings.setInt("io.file.buffer.size", 128 << 10);
    settings.setLong("fs.local.block.size", blockSize);
    return settings;
  }

  static void describe(Job job, String name, Path output) throws Exception {
    job.setOutputKeyClass(Text.class);
    switch (name) {
      case "wordcount" -> {
        job.setMapperClass(TokenCounterMapper.class);
        job.setCombinerClass(IntSumReducer.class);
        job.setReducerClass(IntSumReducer.class);
        job.setOutputValueClass(IntWritable.class);
      }
      case "index" -> {
        job.setMapperClass(WordsAndOffsets.class);
        job.setReducerClass(CountDistinct.class);
        job.setOutputValueClass(LongWritable.class);
      }
      case "sort" -> {
        job.setInputFormatClass(KeyValueTextInputFormat.class);
        job.setOutputValueClass(Text.class);
        job.setPartitionerClass(TotalOrderPartitioner.class);
        TotalOrderPartitioner.setPartitionFile(job.getConfiguration(), output.suffix(".ranges"));
        // RandomSampler would read whole splits.
        InputSampler.writePartitionFile(job, new InputSampler.SplitSampler<Text, Text>(10_000));
      }
      default -> throw new IllegalArgumentException(name);
    }
  }

  public static void main(String[] arguments) throws Exception {
    var settings = tuned(Integer.parseInt(arguments[2]), Long.parseLong(arguments[3]));
    for (int i = 4; i < arguments.length; i++) {
      long began = System.nanoTime();
      var output = new Path(arguments[i]);
      var job = Job.getInstance(settings);
      FileInputFormat.addInputPath(job, new Path(arguments[1]));
      FileOutputFormat.setOutputPath(job, output);
      describe(job, arguments[0], output);
      if (!job.waitForCompletion(false)) {
        System.exit(1);
      }
      System.out.println((System.nanoTime() - began) / 1e9);
    }
  }
}
