"""One day's revenue by country. Usage: revenue.py DAY ORDERS OUTPUT"""

import sys

from pyspark.sql import SparkSession, functions

day, orders, output = sys.argv[1:]
spark = SparkSession.builder.appName(f"revenue {day}").getOrCreate()
(
    spark.read.parquet(f"{orders}/order_day={day}")
    .groupBy("country")
    .agg(functions.sum("amount").alias("revenue"), functions.countDistinct("customer_id").alias("customers"))
    .write.mode("overwrite")
    .parquet(f"{output}/order_day={day}")
)
