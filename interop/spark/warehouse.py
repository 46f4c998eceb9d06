"""Writes tables with Spark SQL, and records Spark's own answers as testdata/spark does. All data is made up."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pyspark.sql import SparkSession

from session import rows_of
from values import LINEAGE

ENCRYPTED = "'format-version'='3','encryption.key-id'='lake-2026'"
MERGE_ON_READ = ",".join(f"'write.{change}.mode'='merge-on-read'" for change in ("delete", "update", "merge"))
FEW_VERSIONS = "'write.metadata.delete-after-commit.enabled'='true','write.metadata.previous-versions-max'='1'"
CUSTOMER = "format_string('customer-%04d', id % 9)"
REWRITE_ALL = "options => map('rewrite-all','true')"


class Writer:
    """Writes one table. In a statement, $T stands for the table, and $N for its name as a string."""

    def __init__(self, spark: SparkSession, lake: Path, name: str) -> None:
        self.spark, self.lake, self.name = spark, lake, name
        self.java: Any = spark._jvm
        self.snapshots: dict[str, Any] = {}
        spark.sql(f"CREATE NAMESPACE IF NOT EXISTS lake.{name.split('.')[0]}")

    def table(self) -> Any:
        return self.java.org.apache.iceberg.spark.Spark3Util.loadIcebergTable(
            self.spark._jsparkSession, f"lake.{self.name}"
        )

    def retained(self) -> list[str]:
        return [str(snapshot.snapshotId()) for snapshot in self.table().operations().current().snapshots()]

    def do(self, *statements: str) -> None:
        """Records the rows of each new snapshot at once, since it may expire."""
        for statement in statements:
            self.spark.sql(statement.replace("$T", f"lake.{self.name}").replace("$N", f"'{self.name}'")).collect()
            for snapshot in self.retained():
                if snapshot not in self.snapshots:
                    rows = rows_of(self.spark.sql(f"SELECT * FROM lake.{self.name} VERSION AS OF {snapshot}"))
                    self.snapshots[snapshot] = {"statement": " ".join(statement.split()), "rows": rows}

    def save_answers(self) -> None:
        metadata = self.table().operations().current()
        lineage = LINEAGE if metadata.formatVersion() >= 3 else ()
        answers = {
            "metadata": metadata.metadataFileLocation().split("/")[-1],
            "refs": {name: str(ref.snapshotId()) for name, ref in metadata.refs().items()},
            "retained": self.retained(),
            "snapshots": self.snapshots,
            "current_rows": rows_of(self.spark.table(f"lake.{self.name}").select("*", *lineage)),
        }
        (self.lake / "answers").mkdir(exist_ok=True)
        (self.lake / f"answers/{self.name}.json").write_text(json.dumps(answers))


def create(columns: str, *properties: str, partitioned_by: str = "") -> str:
    partitions = f"PARTITIONED BY ({partitioned_by})" if partitioned_by else ""
    return f"CREATE TABLE $T ({columns}) USING iceberg {partitions} TBLPROPERTIES ({','.join(properties)})"


def some_orders(first: int, end: int, day: int) -> str:
    return f"""SELECT id, {CUSTOMER} AS customer_id, cast(id * 1.25 AS decimal(9,2)) AS amount,
        element_at(array('eu','us/west','são paulo'), cast(id % 3 + 1 AS int)) AS region,
        timestamp'2026-03-0{day} 10:00:00' + make_interval(0,0,0,0,0,cast(id AS int)) AS ts FROM range({first},{end})"""


def orders(w: Writer) -> None:
    columns = "id bigint, customer string, amount decimal(9,2), region string, ts timestamp"
    w.do(
        create(columns, ENCRYPTED, MERGE_ON_READ, partitioned_by="region"),
        "INSERT INTO $T " + some_orders(0, 18, 1),
        "INSERT INTO $T " + some_orders(18, 30, 2),
        "ALTER TABLE $T CREATE TAG `eod/2026-03-02`",
        "UPDATE $T SET amount = amount + 100 WHERE id IN (1, 4)",
        "ALTER TABLE $T RENAME COLUMN customer TO customer_id",
        "ALTER TABLE $T ADD COLUMN note string",
        "ALTER TABLE $T ADD PARTITION FIELD days(ts)",
        f"""MERGE INTO $T t USING (SELECT *, 'merged' AS note FROM ({some_orders(27, 34, 3)})) s ON t.id = s.id
            WHEN MATCHED THEN UPDATE SET note = s.note WHEN NOT MATCHED THEN INSERT *""",
        "DELETE FROM $T WHERE customer_id = 'customer-0003'",
        "ALTER TABLE $T CREATE BRANCH audit",
        "INSERT INTO $T.branch_audit VALUES (100, 'customer-0003', 1, 'eu', timestamp'2026-03-04', 'on a branch')",
        "ALTER TABLE $T SET TBLPROPERTIES ('write.wap.enabled'='true')",
        "SET spark.wap.id=load-17",
        "INSERT INTO $T VALUES (101, 'customer-0005', 2, 'eu', timestamp'2026-03-04', 'staged')",
        "RESET spark.wap.id",
        f"CALL lake.system.rewrite_position_delete_files(table => $N, {REWRITE_ALL})",
        "CALL lake.system.publish_changes($N, 'load-17')",
        f"CALL lake.system.rewrite_data_files(table => $N, {REWRITE_ALL})",
        "CALL lake.system.rewrite_manifests($N)",
        "CALL lake.system.compute_table_stats($N)",
        "CALL lake.system.compute_partition_stats($N)",
    )


def customers(w: Writer) -> None:
    # Hive 2.3 refuses the type name that Iceberg gives it for a variant, so add it to those that it knows.
    utilities = w.java.Class.forName("org.apache.hadoop.hive.metastore.MetaStoreUtils")
    type_names = utilities.getDeclaredField("hiveThriftTypeMap")
    type_names.setAccessible(True)
    type_names.get(None).add("unknown")
    columns = """id int, name string, address struct<city:string, zip:string>, tags array<string>,
        prefs map<string,int>, extra variant, photo binary, score float, born date"""
    w.do(
        create(columns, ENCRYPTED, partitioned_by="bucket(2, id)"),
        """INSERT INTO $T SELECT cast(id AS int), element_at(array('Zoë','A&B <Ltd>','李雷'), cast(id % 3 + 1 AS int)),
            named_struct('city', concat('Town ', id), 'zip', if(id = 2, null, '00042')),
            if(id = 1, null, array('a', null, 'b')), map('k', cast(id AS int)),
            parse_json(concat('{"n":', id, ',"big":9007199254740993,"d":1.10,"l":[1,"x",null]}')),
            cast(concat('photo-', id) AS binary), if(id = 5, float('NaN'), id / 10),
            date'1990-01-01' + cast(id AS int) FROM range(8)""",
        "UPDATE $T SET address.city = 'Newtown' WHERE id = 4",
        "ALTER TABLE $T RENAME COLUMN address.zip TO postcode",
        "ALTER TABLE $T ALTER COLUMN id TYPE bigint",
        "ALTER TABLE $T ALTER COLUMN score TYPE double",
        "DELETE FROM $T WHERE id = 3",
        "ALTER TABLE $T DROP COLUMN photo",
        "ALTER TABLE $T SET TBLPROPERTIES ('write.parquet.shred-variants'='true')",
        """MERGE INTO $T t USING (SELECT 6 AS id UNION ALL SELECT 20) s ON t.id = s.id
            WHEN MATCHED THEN UPDATE SET extra = parse_json('{"n":66,"phone":"555-0166"}')
            WHEN NOT MATCHED THEN INSERT (id, name, address, tags, prefs, extra, score, born)
            VALUES (s.id, 'New', null, array(), map(), parse_json('"just text"'), null, null)""",
    )


def expired(w: Writer) -> None:
    w.do(
        create("id bigint, customer string", ENCRYPTED, MERGE_ON_READ),
        f"INSERT INTO $T SELECT id, {CUSTOMER} FROM range(10)",
        f"INSERT INTO $T SELECT id, {CUSTOMER} FROM range(10, 20)",
        "DELETE FROM $T WHERE customer = 'customer-0006'",
        f"CALL lake.system.rewrite_data_files(table => $N, {REWRITE_ALL})",
        "CALL lake.system.expire_snapshots(table => $N, older_than => timestamp'2100-01-01', retain_last => 1)",
        "INSERT INTO $T VALUES (50, 'customer-0001')",
    )


def forgotten(w: Writer) -> None:
    """Its snapshots expire without their files, and its older metadata files are deleted."""
    w.do(
        create("id bigint, customer string", ENCRYPTED, FEW_VERSIONS),
        f"INSERT INTO $T SELECT id, {CUSTOMER} FROM range(12)",
        "DELETE FROM $T WHERE customer = 'customer-0003'",
    )
    w.table().expireSnapshots().expireOlderThan(2**62).retainLast(1).cleanExpiredFiles(False).commit()
    w.do("INSERT INTO $T VALUES (50, 'customer-0001')", "INSERT INTO $T VALUES (51, 'customer-0002')")


def clicks(w: Writer) -> None:
    layout = """'write.format.default'='avro','write.object-storage.enabled'='true',
        'write.metadata.compression-codec'='gzip'"""
    w.do(
        create("id bigint, at timestamp_ntz", ENCRYPTED, MERGE_ON_READ, layout, partitioned_by="hours(at)"),
        """INSERT INTO $T SELECT id, timestamp_ntz'2026-03-01 10:50:00' + make_interval(0,0,0,0,0,cast(id AS int) * 2)
            FROM range(10)""",
        "DELETE FROM $T WHERE id = 3",
        "INSERT INTO $T VALUES (666, null)",
    )
    w.do(f"CALL lake.system.rollback_to_snapshot($N, {w.retained()[-2]})")


def rtas(w: Writer) -> None:
    w.do(
        f"CREATE TABLE $T USING iceberg TBLPROPERTIES ({ENCRYPTED}) AS SELECT id, concat('a', id) AS a FROM range(2)",
        f"REPLACE TABLE $T USING iceberg TBLPROPERTIES ({ENCRYPTED}) AS SELECT id, concat('b', id) AS b FROM range(3)",
        "INSERT INTO $T VALUES (7, 'b7')",
    )


def external(w: Writer) -> None:
    w.do(
        create("id bigint, customer string", ENCRYPTED, f"'write.data.path'='file:{w.lake}/elsewhere'"),
        f"INSERT INTO $T SELECT id, {CUSTOMER} FROM range(9)",
    )


def staff(w: Writer) -> None:
    """It has a master key of its own, a bloom filter, and a plain file."""
    landing = w.lake / "warehouse/landing"
    w.spark.sql("SELECT 3L AS id, 'Cy Imported' AS name").write.parquet(str(landing))
    bloom = "'write.parquet.bloom-filter-enabled.column.name'='true','write.parquet.bloom-filter-max-bytes'='1024'"
    w.do(
        create("id bigint, name string", "'format-version'='3','encryption.key-id'='hr-2026'", bloom),
        "INSERT INTO $T VALUES (1, 'Ann Example'), (2, 'Bo Sample')",
        f"CALL lake.system.add_files(table => $N, source_table => '`parquet`.`{landing}`')",
    )


def plain(w: Writer) -> None:
    w.do(
        create("id bigint, name string", "'format-version'='2'", MERGE_ON_READ),
        "INSERT INTO $T SELECT id, concat('Person ', id) FROM range(4)",
        "DELETE FROM $T WHERE id = 2",
    )


RECIPES: dict[str, Callable[[Writer], None]] = {
    **{f"sales.{make.__name__}": make for make in (orders, customers, expired, forgotten, clicks, rtas, external)},
    **{f"hr.{make.__name__}": make for make in (staff, plain)},
}


def write_table(spark: SparkSession, lake: Path, name: str) -> None:
    writer = Writer(spark, lake, name)
    RECIPES[name](writer)
    writer.save_answers()
