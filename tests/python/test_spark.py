import datetime
import decimal
import os
import sys

import numpy as np
import pytest
from docstrings import run_examples
from engines import row
from support import damage, need, numbered

import recshard

pyspark = need("pyspark")


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
    }
    settings["spark.sql.warehouse.dir"] = str(tmp_path_factory.mktemp("warehouse"))
    # Two cores, and two attempts at each task.
    session = (
        need("pyspark.sql")
        .SparkSession.builder.master("local[2,2]")
        .config(map=settings)
        .getOrCreate()
    )
    need("recshard.spark").register(session)
    yield session
    session.stop()


def load(spark, path, parts=3):
    return spark.read.format("recshard").option("partitions", parts).load(str(path))


def save(frame, path, mode="overwrite"):
    frame.write.format("recshard").mode(mode).save(str(path))
    return recshard.open(path)


def test_read_then_write_keeps_the_digest(spark, out, tmp_path):
    dataset = recshard.convert(map(row, range(300)), out, chunk_size=2000)
    frame = load(spark, out)
    assert frame.rdd.getNumPartitions() == 3
    assert frame.where("id = 4").select("image", "text").first() == ([[4, 4]], "é4")
    chosen = spark.read.format("recshard").schema("text string, id long").option("partitions", 1)
    assert chosen.load(str(out)).first() == ("é0", 0)
    assert save(frame, tmp_path / "copy").digest == dataset.digest


def test_opaque_records_are_one_binary_column(spark, out, tmp_path):
    recshard.convert(numbered(50), out, encoding="text")
    frame = load(spark, out)
    assert frame.dtypes == [("record", "binary")]
    save(frame, tmp_path / "copy")
    copy = save(frame, tmp_path / "copy", "append")
    assert (copy.encoding, list(copy)) == ("text", numbered(50) * 2)


def test_sparks_own_types_and_empty_tasks(spark, out):
    values = [(decimal.Decimal("1.50"), {"a": 1}, {2: "b"}, datetime.date(2024, 1, 2))]
    frame = spark.createDataFrame(
        values, "d decimal(5,2), m map<string,int>, n map<int,string>, t date"
    )
    assert list(save(frame.repartition(3), out)) == [
        {"d": "1.50", "m": {"a": 1}, "n": [{"key": 2, "value": "b"}], "t": values[0][3]}
    ]
    assert len(save(frame.limit(0), out)) == 0


def test_a_dataset_in_a_closure_works_on_the_workers(spark, hundred):
    assert spark.sparkContext.parallelize(range(100), 2).map(
        lambda n: hundred[n]
    ).collect() == numbered(100)


def test_damage_reaches_the_driver(spark, out, hundred):
    shard = damage(out, b"record 000050")
    with pytest.raises(Exception, match=f"CorruptError: {shard}: byte \\d+: record 50"):
        load(spark, out).collect()


def test_a_retried_task_leaves_each_record_once(spark, out, tmp_path):
    def fail_once(numbers):
        for (n,) in numbers:
            if n == 25_000 and pyspark.TaskContext.get().attemptNumber() == 0:
                (tmp_path / "failed").touch()
                raise OSError("the first attempt")
            yield (n,)

    frame = spark.range(0, 60_000, numPartitions=2).rdd.mapPartitions(fail_once).toDF("id long")
    assert [record["id"] for record in save(frame, out)] == list(range(60_000))
    assert (tmp_path / "failed").exists() and len(os.listdir(out)) == 3


def test_timestamps_are_written_in_utc_to_a_path_as_hadoop_spells_it(spark, out):
    time = "timestamp'2024-01-02 03:04:05+01:00'"
    frame = spark.sql(f"select {time} as t, array({time}) as l, map('k', {time}) as m")
    frame.write.format("recshard").mode("overwrite").save(f"file:{out}")
    utc = np.datetime64("2024-01-02T02:04:05")
    assert list(recshard.open(out)) == [{"t": utc, "l": [utc], "m": {"k": utc}}]
    assert load(spark, f"file://{out}", 1).count() == 1


def test_a_value_that_its_field_cannot_hold_is_refused(spark, out, tmp_path):
    recshard.convert([{"pixel": np.array(250, "u1")}], out)
    frame = load(spark, out, 1).union(spark.sql("select 300S"))
    with pytest.raises(Exception, match="column 'pixel'.*clear its metadata"):
        save(frame, tmp_path / "copy")
    plain = save(frame.withMetadata("pixel", {}), tmp_path / "copy")
    assert list(plain) == [{"pixel": 250}, {"pixel": 300}]


def test_the_example_of_register(spark, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_examples("register", need("recshard.spark").register, spark=spark)
