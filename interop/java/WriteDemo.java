import static org.apache.iceberg.types.Types.NestedField.required;

import java.io.IOException;
import java.math.BigDecimal;
import java.nio.file.Path;
import java.time.OffsetDateTime;
import java.util.*;
import org.apache.iceberg.*;
import org.apache.iceberg.data.GenericRecord;
import org.apache.iceberg.data.Record;
import org.apache.iceberg.deletes.BaseDVFileWriter;
import org.apache.iceberg.io.OutputFileFactory;
import org.apache.iceberg.types.Types.*;

/** The table of `icefs demo`: made-up orders, with one customer erased. Usage: WriteDemo FOLDER. */
public class WriteDemo {
  private static final String ERASED = "customer-0042";
  private static final String[] ITEMS = "backpack compass gloves lantern map rope stove tent".split(" ");
  private static final int[] CENTS = {7900, 1850, 2425, 3199, 950, 4200, 6475, 24900};
  private static final Schema SCHEMA =
      new Schema(
          required(1, "id", LongType.get()),
          required(2, "customer", StringType.get()),
          required(3, "region", StringType.get()),
          required(4, "item", StringType.get()),
          required(5, "amount", DecimalType.of(9, 2)),
          required(6, "ordered_at", TimestampType.withZone()));

  private final Random random = new Random(42);
  private final Map<DataFile, List<Record>> written = new LinkedHashMap<>();
  private final BaseTable table;
  private long lastId;

  private WriteDemo(BaseTable table) {
    this.table = table;
  }

  public static void main(String[] args) throws Exception {
    WriteTables w = new WriteTables(Path.of(args[0]), 1, 1);
    WriteDemo demo = new WriteDemo(w.encrypted("orders", SCHEMA, PartitionSpec.builderFor(SCHEMA).identity("region").build()));
    demo.appendMonth(1, true);
    demo.appendMonth(2, true);
    demo.table.manageSnapshots().createTag("before-erasure", demo.table.currentSnapshot().snapshotId()).commit();
    demo.erase();
    demo.appendMonth(3, false);
    Expected.write(w.lake, demo.table);
  }

  private void appendMonth(int month, boolean withErased) throws IOException {
    OffsetDateTime start = OffsetDateTime.parse("2026-01-01T00:00:00Z").withMonth(month);
    AppendFiles append = table.newAppend();
    for (String region : List.of("americas", "asia", "europe")) {
      List<Record> rows = new ArrayList<>();
      for (int i = 0; i < 100; i++) {
        boolean erased = withErased && region.equals("europe") && i % 20 == 2;
        int item = random.nextInt(ITEMS.length);
        Record row = GenericRecord.create(SCHEMA);
        row.setField("id", ++lastId);
        row.setField("customer", erased ? ERASED : "customer-%04d".formatted(1 + random.nextInt(41)));
        row.setField("region", region);
        row.setField("item", ITEMS[item]);
        row.setField("amount", BigDecimal.valueOf(CENTS[item] * (1L + random.nextInt(3)), 2));
        row.setField("ordered_at", start.plusMinutes(400L * i + random.nextInt(400)));
        rows.add(row);
      }
      DataFile file = WriteTables.data(table, rows);
      written.put(file, rows);
      append.appendFile(file);
    }
    append.commit();
  }

  private void erase() throws IOException {
    BaseDVFileWriter writer =
        new BaseDVFileWriter(
            OutputFileFactory.builderFor(table, 0, 0).format(FileFormat.PUFFIN).suffix("deletes").build(), path -> null);
    try (writer) {
      written.forEach((file, rows) -> {
        for (int pos = 0; pos < rows.size(); pos++) {
          if (ERASED.equals(rows.get(pos).getField("customer"))) {
            writer.delete(file.location(), pos, table.spec(), file.partition());
          }
        }
      });
    }
    WriteTables.addDeletes(table, writer.result().deleteFiles());
  }
}
