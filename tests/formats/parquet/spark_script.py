"""Run by test_other_programs.py, with pyspark on its path: reads our table, and writes Spark's."""

import json
import sys

from pyspark.sql import SparkSession

ours, theirs, query = sys.argv[1:]
spark = (
    SparkSession.builder.master("local[1]")
    .config("spark.driver.bindAddress", "127.0.0.1")
    .config("spark.driver.host", "127.0.0.1")
    .config("spark.ui.enabled", "false")
    .config("spark.sql.session.timeZone", "UTC")
    .config("spark.sql.codegen.wholeStage", "false")
    .getOrCreate()
)
rows = spark.read.parquet(ours).selectExpr("to_json(struct(*))").collect()
spark.sql(query).write.partitionBy("k", "year").parquet(theirs)
spark.stop()
print(json.dumps([json.loads(row[0]) for row in rows]))
