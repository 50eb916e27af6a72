import com.zaxxer.hikari.HikariDataSource;
import java.io.BufferedReader;
import java.io.FileReader;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.List;

/**
 * HikariCP's side of load_bench, with default settings but for the pool's size.
 *
 * <p>Arguments: a JDBC URL, a user, a password, the pool's size, the port of the server to watch,
 * and a pipe that brings requests: "start THREADS PAUSE_MS SQL", "take" and "stop". The query's
 * first column is its server's port. Each request is answered with the figures of the C++ struct
 * Tally since the last answer, in the order of its members.
 */
class HikariLoad {
  static final List<Thread> callers = new ArrayList<>();
  static HikariDataSource pool;
  static int watchedPort;
  static volatile boolean over;
  static long since, processorTimeBefore, served, failed, servedByWatched, slowest;

  public static void main(String[] arguments) throws Exception {
    watchedPort = Integer.parseInt(arguments[4]);
    BufferedReader requests = new BufferedReader(new FileReader(arguments[5]));
    for (String line; (line = requests.readLine()) != null; ) {
      String[] words = line.split(" ", 4);
      if (words[0].equals("start")) {
        open(arguments);
        start(Integer.parseInt(words[1]), Integer.parseInt(words[2]), words[3]);
      } else if (words[0].equals("stop")) {
        stop();
      }
      System.out.println(take());
    }
  }

  /** Returns once every connection is open. */
  static void open(String[] arguments) throws SQLException {
    pool = new HikariDataSource();
    pool.setJdbcUrl(arguments[0]);
    pool.setUsername(arguments[1]);
    pool.setPassword(arguments[2]);
    pool.setMaximumPoolSize(Integer.parseInt(arguments[3]));
    List<Connection> held = new ArrayList<>();
    while (held.size() < pool.getMaximumPoolSize()) held.add(pool.getConnection());
    for (Connection connection : held) connection.close();
  }

  static void start(int threads, int pause, String sql) {
    over = false;
    for (int i = 0; i < threads; i++) {
      callers.add(new Thread(() -> repeat(pause, sql)));
      callers.get(i).start();
    }
  }

  static void stop() throws InterruptedException {
    over = true;
    for (Thread caller : callers) caller.interrupt();
    pool.close();
    for (Thread caller : callers) caller.join();
    callers.clear();
  }

  static void repeat(int pause, String sql) {
    try {
      while (!over) {
        long started = System.nanoTime();
        note(portThatServes(sql), System.nanoTime() - started);
        if (pause > 0) Thread.sleep(pause);
      }
    } catch (InterruptedException stopped) {
      // stop() ends the pause.
    }
  }

  /** Zero if the query fails. */
  static int portThatServes(String sql) {
    try (Connection connection = pool.getConnection();
        PreparedStatement statement = connection.prepareStatement(sql);
        ResultSet rows = statement.executeQuery()) {
      rows.next();
      return rows.getInt(1);
    } catch (SQLException error) {
      return 0;
    }
  }

  static synchronized void note(int port, long time) {
    if (port == 0) failed++;
    else served++;
    if (port == watchedPort) servedByWatched++;
    slowest = Math.max(slowest, time);
  }

  static synchronized String take() {
    long now = System.nanoTime();
    long processorTime = ProcessHandle.current().info().totalCpuDuration().get().toNanos();
    String figures = (now - since) + " " + (processorTime - processorTimeBefore) + " " + served
        + " " + failed + " " + servedByWatched + " " + slowest;
    since = now;
    processorTimeBefore = processorTime;
    served = failed = servedByWatched = slowest = 0;
    return figures;
  }
}
