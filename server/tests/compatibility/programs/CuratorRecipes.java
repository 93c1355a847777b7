import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.cache.CuratorCache;
import org.apache.curator.framework.recipes.leader.LeaderLatch;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.framework.state.ConnectionState;
import org.apache.curator.retry.RetryForever;

/** Checks that Curator's lock, leader latch and cache hold through a restart. */
public final class CuratorRecipes {
    private static final int TIMEOUT_MS = 40_000;

    private CuratorRecipes() {}

    public static void main(String[] arguments) throws Exception {
        CountDownLatch reconnected = new CountDownLatch(2);
        try (CuratorFramework first = connect(arguments[0], reconnected);
                CuratorFramework second = connect(arguments[0], reconnected);
                CuratorCache cache = CuratorCache.build(second, "/cached")) {
            InterProcessMutex held = new InterProcessMutex(first, "/lock");
            InterProcessMutex wanted = new InterProcessMutex(second, "/lock");
            held.acquire();

            LeaderLatch leader = new LeaderLatch(first, "/latch", "first");
            LeaderLatch successor = new LeaderLatch(second, "/latch", "second");
            leader.start();
            leader.await();
            successor.start();
            while (successor.getParticipants().size() < 2) {
                Thread.sleep(10);
            }

            BlockingQueue<String> changes = new LinkedBlockingQueue<>();
            first.create().forPath("/cached");
            cache.listenable().addListener((type, old, now) -> changes.add(type + " " + (now == null ? old : now).getPath()));
            cache.start();
            check(changes.take().equals("NODE_CREATED /cached"), "the cache loads its root");

            System.out.println("ready for the restart");
            reconnected.await();

            check(!wanted.acquire(200, TimeUnit.MILLISECONDS), "the lock is still held");
            held.release();
            wanted.acquire();

            // A latch may queue again after a reconnect, so either may lead now.
            while (!leader.hasLeadership() && !successor.hasLeadership()) {
                Thread.sleep(10);
            }
            check(leader.hasLeadership() != successor.hasLeadership(), "there is one leader");
            leader.close();
            successor.await();
            successor.close();

            first.create().forPath("/cached/item");
            check(changes.take().equals("NODE_CREATED /cached/item"), "the cache sees a create");
            first.delete().forPath("/cached/item");
            check(changes.take().equals("NODE_DELETED /cached/item"), "the cache sees a delete");
        }
    }

    private static CuratorFramework connect(String servers, CountDownLatch reconnected) throws InterruptedException {
        CuratorFramework client = CuratorFrameworkFactory.newClient(servers, TIMEOUT_MS, TIMEOUT_MS, new RetryForever(100));
        client.getConnectionStateListenable().addListener((source, state) -> {
            if (state == ConnectionState.RECONNECTED) {
                reconnected.countDown();
            }
        });
        client.start();
        client.blockUntilConnected();
        return client;
    }

    private static void check(boolean holds, String claim) {
        if (!holds) {
            throw new AssertionError("not true: " + claim);
        }
    }
}
