import java.sql.*;
import java.util.*;

/** Prints what a tool learns through JDBC, for test_clients.py. */
class Jdbc {
  static void print(String name, ResultSet rows, String column) throws SQLException {
    var all = new ArrayList<String>();
    while (rows.next()) all.add(rows.getString(column));
    System.out.println(name + "=" + String.join(",", all));
  }

  public static void main(String[] given) throws SQLException {
    var client = DriverManager.getConnection(given[0], "anybody", given[1]);
    var about = client.getMetaData();
    print("catalogs", about.getCatalogs(), "TABLE_CAT");
    print("schemas", about.getSchemas(), "TABLE_SCHEM");
    print("tables", about.getTables(null, "core", "%", new String[] {"TABLE"}), "TABLE_NAME");
    print("remarks", about.getTables(null, "core", "sale", null), "REMARKS");
    print("columns", about.getColumns(null, "core", "sale", "%"), "COLUMN_NAME");
    print("types", about.getColumns(null, "core", "sale", "%"), "TYPE_NAME");
    print("keys", about.getPrimaryKeys(null, "core", "sale"), "COLUMN_NAME");
    print("references", about.getImportedKeys(null, "core", "sale"), "FK_NAME");
    print("indexes", about.getIndexInfo(null, "core", "sale", false, true), "INDEX_NAME");
    print("all types", about.getTypeInfo(), "TYPE_NAME");

    // From the fifth time on, the driver asks for binary values.
    var lookup = client.prepareStatement("select price, at, day from core.sale where id = ? and at = ?");
    var values = new ArrayList<String>();
    for (int time = 0; time < 7; time++) {
      lookup.setInt(1, 1);
      lookup.setTimestamp(2, Timestamp.from(java.time.Instant.parse("2025-03-01T10:00:00.123456Z")));
      var row = lookup.executeQuery();
      row.next();
      values.add(row.getBigDecimal(1) + " " + row.getTimestamp(2).getTime() + " " + row.getDate(3));
    }
    System.out.println("values=" + String.join(",", values));

    client.setReadOnly(true);
    client.setAutoCommit(false);
    var scan = client.createStatement();
    scan.setFetchSize(1000);
    long sum = 0;
    for (var rows = scan.executeQuery("select n from numbers"); rows.next(); ) sum += rows.getLong(1);
    client.commit();
    System.out.println("sum=" + sum);
  }
}
