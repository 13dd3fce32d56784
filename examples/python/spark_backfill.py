"""Create a table and backfill a column with Spark. Needs Java and `pip install pyspark pandas`."""

import tempfile

from pyspark.sql import SparkSession
from pyspark.sql import functions as sql

import grebe
import grebe.spark


def main() -> None:
    spark = SparkSession.builder.getOrCreate()
    grebe.spark.register(spark)
    # On several hosts, the uri is a bucket's or a shared server's.
    with tempfile.TemporaryDirectory() as store, grebe.connect(store) as db:
        clips = spark.range(10_000).withColumn("caption", sql.format_string("clip %d", "id"))
        clips.write.format("grebe").mode("append").options(uri=db.url, primary_key="id").save("clips")

        read = spark.read.format("grebe").options(uri=db.url, columns="_row_id, caption", pending="letters")
        counted = read.load("clips").withColumn("letters", sql.length("caption"))
        write = counted.write.format("grebe").mode("append")
        write.options(uri=db.url, mode="backfill", inputs="caption", producer="length").save("clips")

        print(f"{db['clips'].count_rows('letters > 8')} long captions in version {db['clips'].version}")


if __name__ == "__main__":
    main()
