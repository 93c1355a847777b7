import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.framework.state.ConnectionState;
import org.apache.curator.retry.RetryForever;

/** Holds a lock until /swapped exists, and fails unless it was held all along. */
public final class LockHolder {
  private static final int SESSION_MS = 120_000;

  public static void main(String[] arguments) throws Exception {
    try (CuratorFramework holder = connect(arguments[0]);
        CuratorFramework rival = connect(arguments[0])) {
      AtomicBoolean lost = new AtomicBoolean();
      holder
          .getConnectionStateListenable()
          .addListener((client, state) -> lost.compareAndSet(false, state == ConnectionState.LOST));
      // A container would be removed at a time of the server's choosing.
      holder.create().forPath("/mutex");
      InterProcessMutex held = new InterProcessMutex(holder, "/mutex");
      held.acquire();
      System.out.println("held");
      while (holder.checkExists().forPath("/swapped") == null) {
        Thread.sleep(100);
      }
      InterProcessMutex wanted = new InterProcessMutex(rival, "/mutex");
      check(!lost.get(), "the session was lost");
      check(!wanted.acquire(500, TimeUnit.MILLISECONDS), "the lock was given to a rival");
      held.release();
      check(wanted.acquire(30, TimeUnit.SECONDS), "the released lock was not passed on");
    }
  }

  private static CuratorFramework connect(String servers) {
    CuratorFramework client =
        CuratorFrameworkFactory.newClient(servers, SESSION_MS, SESSION_MS, new RetryForever(100));
    client.start();
    return client;
  }

  private static void check(boolean condition, String failure) {
    if (!condition) {
      throw new AssertionError(failure);
    }
  }
}
