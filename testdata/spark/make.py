"""Writes the Parquet files of this folder with Spark 4.3. Run it here."""

import glob
import shutil
import tempfile

from pyspark.sql import SparkSession

TIMES = """
select timestamp(t) t, timestamp_ntz'1500-01-01 12:00:00' local, array(date(t)) days, date(t) day
from values ('0001-01-01 00:00:00'), ('1000-02-28 23:59:59'), ('1000-03-01 00:00:00'),
    ('1500-01-01 12:30:00'), ('1582-10-04 23:00:00'), ('1582-10-15 00:00:00'),
    ('1850-06-01 00:00:00'), ('2024-02-29 01:02:03'), (null) as x(t)
"""

builder = SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false")
spark = builder.config("spark.driver.bindAddress", "127.0.0.1").getOrCreate()


def write(name: str, query: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        spark.sql(query).coalesce(1).write.mode("overwrite").parquet(folder)
        shutil.copy(glob.glob(f"{folder}/*.parquet")[0], f"{name}.parquet")


spark.conf.set("spark.sql.parquet.datetimeRebaseModeInWrite", "LEGACY")
spark.conf.set("spark.sql.parquet.int96RebaseModeInWrite", "LEGACY")
spark.conf.set("spark.sql.session.timeZone", "UTC")
write("legacy_int96", TIMES)
spark.conf.set("spark.sql.parquet.outputTimestampType", "TIMESTAMP_MICROS")
write("legacy_micros", TIMES)
spark.conf.set("spark.sql.session.timeZone", "America/Los_Angeles")
write("legacy_zone", TIMES)
write("variant", """select 1 id, parse_json('{"a":1}') v, array(parse_json('2')) vs""")
