import java.math.BigDecimal;
import java.sql.*;
import java.util.*;

/** Uses a server through Arrow's JDBC driver, and prints what it sees, a line at a time. */
public class Jdbc {
  static void show(String label, ResultSet rows, String... columns) throws SQLException {
    List<String> seen = new ArrayList<>();
    while (rows.next()) {
      List<String> row = new ArrayList<>();
      for (String column : columns) {
        Object value = rows.getObject(column);
        row.add(value instanceof List ? value.toString() : rows.getString(column));
      }
      seen.add(String.join("/", row));
    }
    rows.close();
    System.out.println(label + ": " + seen);
  }

  public static void main(String[] args) throws Exception {
    try (Connection c = DriverManager.getConnection(args[0], "any", args[1]); Statement s = c.createStatement()) {
      s.execute("CREATE TABLE j (id BIGINT PRIMARY KEY, name TEXT, price DECIMAL(9, 2), day DATE, v FLOAT16[2])");
      try (PreparedStatement p = c.prepareStatement("INSERT INTO j (id, name, price) VALUES (?, ?, ?)")) {
        for (int i = 1; i <= 3; i++) {
          p.setLong(1, i);
          p.setString(2, "it's é" + i);
          p.setBigDecimal(3, new BigDecimal(i + ".50"));
          p.addBatch();
        }
        p.executeBatch();
      }
      System.out.println("updated: " + s.executeUpdate("UPDATE j SET day = '2024-02-29', v = [0.5, 1] WHERE id < 3"));
      System.out.println("is a query: " + s.execute("DELETE FROM j WHERE id = 2") + ", " + s.getUpdateCount());
      show("scan", s.executeQuery("SELECT * FROM j"), "id", "name", "price", "day", "v");
      show("past", s.executeQuery("SELECT count(*) AS n FROM \"j@2\""), "n");
      for (String tail : List.of("", " ORDER BY 1")) {
        try (PreparedStatement p = c.prepareStatement("SELECT id FROM j WHERE id >= ? AND name <> ?" + tail)) {
          for (String name : List.of("it's é1", "' OR ''='")) {
            p.setLong(1, 1);
            p.setString(2, name);
            show("bound", p.executeQuery(), "id");
          }
        }
      }
      try {
        s.executeQuery("SELECT FROM FROM j");
      } catch (SQLException e) {
        System.out.println("points: " + e.getMessage().contains("(at line 1, column"));
      }
      DatabaseMetaData about = c.getMetaData();
      show("catalogs", about.getCatalogs(), "TABLE_CAT");
      show("schemas", about.getSchemas(), "TABLE_SCHEM");
      show("tables", about.getTables(null, "main", "j%", new String[] {"TABLE"}), "TABLE_NAME");
      show("columns", about.getColumns(null, "main", "j", null), "COLUMN_NAME");
      show("keys", about.getPrimaryKeys(null, "main", "j"), "COLUMN_NAME");
      show("foreign keys", about.getImportedKeys(null, "main", "j"), "FKCOLUMN_NAME");
      System.out.println("product: " + about.getDatabaseProductName());
      // Tools ask for all of these on connecting, and the driver fails on a fact that the server lacks.
      List<String> failing = new ArrayList<>();
      for (java.lang.reflect.Method method : DatabaseMetaData.class.getMethods()) {
        try {
          if (method.getParameterCount() == 0 && method.invoke(about) instanceof ResultSet rows) rows.close();
        } catch (java.lang.reflect.InvocationTargetException e) {
          if (e.getCause() instanceof NullPointerException || e.getCause() instanceof ClassCastException) failing.add(method.getName());
        }
      }
      System.out.println("failing: " + failing);
    }
  }
}
