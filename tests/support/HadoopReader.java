import java.io.*;
import java.util.*;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.*;
import org.apache.hadoop.mapreduce.*;
import org.apache.hadoop.mapreduce.lib.input.*;
import org.apache.hadoop.mapreduce.task.TaskAttemptContextImpl;

/**
 * Usage: HadoopReader SPLIT_SIZE FILE...
 *
 * Reads each file through Hadoop's own input format: as a SequenceFile in splits of the given
 * size if it is named .seq, and else as text. Prints one line of JSON per file, a list of splits
 * that are each a list of [key, value]. Text and bytes are printed in hex.
 */
public class HadoopReader {
  static String json(Object writable) {
    if (writable instanceof BinaryComparable bytes) {
      return '"' + HexFormat.of().formatHex(bytes.getBytes(), 0, bytes.getLength()) + '"';
    }
    if (writable instanceof FloatWritable number) return Double.toString(number.get());
    return writable instanceof NullWritable ? "null" : writable.toString();
  }

  static String read(InputFormat<?, ?> format, FileSplit split, Configuration conf)
      throws Exception {
    var context = new TaskAttemptContextImpl(conf, new TaskAttemptID());
    var pairs = new StringJoiner(",", "[", "]");
    try (var reader = format.createRecordReader(split, context)) {
      reader.initialize(split, context);
      while (reader.nextKeyValue()) {
        pairs.add("[" + json(reader.getCurrentKey()) + "," + json(reader.getCurrentValue()) + "]");
      }
    }
    return pairs.toString();
  }

  public static void main(String[] args) throws Exception {
    var conf = new Configuration();
    conf.set("fs.file.impl", "org.apache.hadoop.fs.RawLocalFileSystem");
    for (String name : List.of(args).subList(1, args.length)) {
      var file = new File(name);
      boolean isSequence = name.endsWith(".seq");
      InputFormat<?, ?> format =
          isSequence ? new SequenceFileInputFormat<>() : new TextInputFormat();
      long size = isSequence ? Long.parseLong(args[0]) : file.length();
      var splits = new StringJoiner(",", "[", "]");
      for (long start = 0; start < file.length(); start += size) {
        long length = Math.min(size, file.length() - start);
        splits.add(read(format, new FileSplit(new Path(file.toURI()), start, length, null), conf));
      }
      System.out.println(splits);
    }
  }
}
