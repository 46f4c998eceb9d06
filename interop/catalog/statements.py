"""What DuckDB and Spark each run, once on plain tables and once through icefs.

Where a name needs its catalog, {lake} stands for that.
"""

# It is in every row, and so in the bounds of every manifest, which keep 16 characters.
SECRET = "hush-hush"

# Engines put partition values into folder names, each with its own escapes.
ZONES = "repeat('e', 220), 'a/b', 'x=1 y+2', '50%2F', 'Zürich 松', '..', '', null"

DUCKDB_ROWS = f"""select i as id, [{ZONES}][i % 8 + 1] as zone, '{SECRET} ' || i as note,
    timestamp '2026-01-01' + to_hours(i % 2 * 24) as ts, (i / 8)::decimal(9, 2) as price,
    {{'tags': [i, null], 'sizes': map {{'net': i / 4}}}} as details"""

DUCKDB = [
    """create table duck (id bigint not null, zone varchar, note varchar, ts timestamp, price decimal(9, 2),
        details struct(tags bigint[], sizes map(varchar, double))) partitioned by (zone, day(ts))
        with ('format-version' = '3')""",
    f"insert into duck {DUCKDB_ROWS} from range(80) r(i)",
    # Enough rows for two row groups, and so for two splits.
    f"create table duck_copy as select i as id, '{SECRET}' as note from range(130000) r(i)",
    "delete from duck_copy where id % 1000 > 0",
    "delete from duck where id < 8",
    "delete from duck where id = 9",  # replaces one vector of eight
    f"update duck set note = '{SECRET} changed', zone = 'west' where id between 16 and 19",
    f"""merge into duck using ({DUCKDB_ROWS} from range(76, 84) r(i)) new on duck.id = new.id
        when matched then update set price = -new.price when not matched then insert""",
    "alter table duck add column extra int",
    "alter table duck rename column price to cost",
    "alter table duck set partitioned by (bucket(2, id))",
    # Two snapshots in one commit, the second of which deletes from the first one's file.
    f"begin; insert into duck {DUCKDB_ROWS}, 7 from range(100, 106) r(i); delete from duck where id = 101; commit",
]


def spark_rows(first: int, end: int) -> str:
    return f"""select id, element_at(array({ZONES}), int(id % 8 + 1)) as zone, concat('{SECRET} ', id) as note,
        timestamp_seconds(1767225600 + id % 2 * 86400) as ts, cast(id / 8 as decimal(9, 2)) as price,
        named_struct('tags', array(id, null), 'sizes', map('net', id / 4)) as details
        from range({first}, {end}, 1, 2)"""


SPARK = [
    """create table spark (id bigint not null, zone string, note string, ts timestamp, price decimal(9, 2),
        details struct<tags: array<bigint>, sizes: map<string, double>>) using iceberg partitioned by (zone, days(ts))
        tblproperties ('format-version' = '3', 'write.delete.mode' = 'merge-on-read',
        'write.merge.mode' = 'merge-on-read')""",
    f"insert into spark {spark_rows(0, 80)}",
    # Small row groups give each file several splits.
    f"""create table spark_copy using iceberg
        tblproperties ('format-version' = '3', 'write.parquet.row-group-size-bytes' = '1000')
        as {spark_rows(0, 600)}""",
    "alter table spark_copy set tblproperties ('write.format.default' = 'avro')",
    f"insert into spark_copy {spark_rows(600, 610)}",
    "delete from spark where id < 8",  # eight vectors in one Puffin file
    "delete from spark where id = 9",
    f"update spark set note = '{SECRET} changed', zone = 'west' where id between 16 and 19",  # copies on write
    f"""merge into spark using ({spark_rows(76, 84)}) new on spark.id = new.id
        when matched then update set price = -new.price when not matched then insert *""",
    "alter table spark add column extra int",
    "alter table spark rename column price to cost",
    "alter table spark create branch trial",
    "delete from {lake}.db.spark.branch_trial where id = 30",
    "alter table spark drop partition field zone",
    "insert into spark (id, extra) values (100, 7)",
    "call {lake}.system.rewrite_data_files(table => 'db.spark', options => map('rewrite-all', 'true'))",
    "call {lake}.system.rewrite_manifests('db.spark')",
]

SPARK_STATISTICS = [
    "call {lake}.system.compute_table_stats(table => 'db.spark', columns => array('id', 'note'))",
    "call {lake}.system.compute_partition_stats('db.spark')",
]
SPARK_EXPIRY = "call {lake}.system.expire_snapshots(table => 'db.spark', older_than => timestamp'2200-01-01')"
