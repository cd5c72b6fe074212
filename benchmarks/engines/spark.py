"""PySpark's RDDs."""

import operator
import os
import sys
import tempfile
from pathlib import Path

from pyspark import RDD, SparkConf, SparkContext

from benchmarks.engines import Order


def wordcount(spark: SparkContext, order: Order) -> RDD:
    pairs = spark.textFile(str(order.input)).flatMap(lambda line: [(w, 1) for w in line.split()])
    return pairs.reduceByKey(operator.add, order.cores)


def index(spark: SparkContext, order: Order) -> RDD:
    lines = spark.newAPIHadoopFile(
        str(order.input),
        "org.apache.hadoop.mapreduce.lib.input.TextInputFormat",
        "org.apache.hadoop.io.LongWritable",
        "org.apache.hadoop.io.Text",
    )
    pairs = lines.flatMap(lambda line: [(word, line[0]) for word in line[1].split()])
    return pairs.groupByKey(order.cores).mapValues(lambda offsets: len(set(offsets)))


def sort(spark: SparkContext, order: Order) -> RDD:
    pairs = spark.textFile(str(order.input)).map(lambda line: tuple(line.split("\t", 1)))
    return pairs.sortByKey(numPartitions=order.cores)


def write(pairs: RDD, output: Path) -> None:
    pairs.map(lambda pair: f"{pair[0]}\t{pair[1]}").saveAsTextFile(str(output))


if __name__ == "__main__":
    order = Order.from_command_line()
    os.environ |= {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
    settings = {
        "spark.driver.memory": "4g",
        "spark.python.worker.memory": "2g",
        "spark.hadoop.fs.local.block.size": str(order.block_size),
        "spark.local.dir": tempfile.gettempdir(),
        "spark.ui.enabled": "false",
    }
    job = {"wordcount": wordcount, "index": index, "sort": sort}[order.job]
    with SparkContext(f"local[{order.cores}]", conf=SparkConf().setAll(settings.items())) as spark:
        order.time_each(lambda output: write(job(spark, order), output))
