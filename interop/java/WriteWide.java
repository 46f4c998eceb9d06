import static org.apache.iceberg.types.Types.NestedField.required;

import java.nio.file.Path;
import java.util.Random;
import java.util.stream.IntStream;
import org.apache.iceberg.*;
import org.apache.iceberg.data.GenericFileWriterFactory;
import org.apache.iceberg.data.Record;
import org.apache.iceberg.io.DataWriter;
import org.apache.iceberg.types.Types.*;

/** One Parquet file of an id and 19 columns of equal size. Usage: WriteWide FOLDER MEBIBYTES. */
public class WriteWide {
  public static void main(String[] args) throws Exception {
    WriteTables w = new WriteTables(Path.of(args[0]), 1, 1);
    Schema schema = new Schema(IntStream.rangeClosed(1, 20).mapToObj(i -> required(i, i == 1 ? "id" : "c" + i, LongType.get())).toList());
    BaseTable table = w.encrypted("wide", schema, PartitionSpec.unpartitioned(), "write.format.default", "parquet");
    DataWriter<Record> writer =
        new GenericFileWriterFactory.Builder(table).build()
            .newDataWriter(WriteTables.output(table, WriteTables.format(table), null, null), table.spec(), null);
    Random random = new Random(1);
    try (writer) {
      while (writer.length() < Long.parseLong(args[1]) << 20) {
        w.rows.make(table.schema(), 2000, (row, i) -> IntStream.range(1, 20).forEach(c -> row.set(c, random.nextLong()))).forEach(writer::write);
      }
    }
    WriteTables.append(table, writer.toDataFile());
    Expected.write(w.lake, table);
  }
}
