import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import org.apache.zookeeper.AddWatchMode;
import org.apache.zookeeper.CreateMode;
import org.apache.zookeeper.KeeperException;
import org.apache.zookeeper.Op;
import org.apache.zookeeper.WatchedEvent;
import org.apache.zookeeper.Watcher.Event.EventType;
import org.apache.zookeeper.Watcher.Event.KeeperState;
import org.apache.zookeeper.ZooDefs.Ids;
import org.apache.zookeeper.ZooKeeper;

/** Checks that the Java client keeps its session, identity and watches through a restart. */
public final class JavaClient {
    private static final int SESSION_TIMEOUT_MS = 40_000;
    private static final byte[] DATA = "data".getBytes(StandardCharsets.UTF_8);

    private JavaClient() {}

    public static void main(String[] arguments) throws Exception {
        BlockingQueue<WatchedEvent> states = new LinkedBlockingQueue<>();
        BlockingQueue<WatchedEvent> oneShot = new LinkedBlockingQueue<>();
        BlockingQueue<WatchedEvent> recursive = new LinkedBlockingQueue<>();
        ZooKeeper client = new ZooKeeper(arguments[0], SESSION_TIMEOUT_MS, states::add);
        expect(KeeperState.SyncConnected, states.take().getState());

        client.addAuthInfo("digest", "ann:secret".getBytes(StandardCharsets.UTF_8));
        client.multi(List.of(
                Op.create("/app", null, Ids.OPEN_ACL_UNSAFE, CreateMode.PERSISTENT),
                Op.create("/private", DATA, Ids.CREATOR_ALL_ACL, CreateMode.EPHEMERAL)));
        client.getData("/private", oneShot::add, null);
        client.addWatch("/app", recursive::add, AddWatchMode.PERSISTENT_RECURSIVE);

        System.out.println("ready for the restart");
        expect(KeeperState.Disconnected, states.take().getState());
        expect(KeeperState.SyncConnected, states.take().getState());

        expect(client.getSessionId(), client.setData("/private", DATA, 0).getEphemeralOwner());
        expect("NodeDataChanged /private", nextChange(oneShot));
        client.create("/app/item-", DATA, Ids.OPEN_ACL_UNSAFE, CreateMode.PERSISTENT_SEQUENTIAL);
        expect("NodeCreated /app/item-0000000000", nextChange(recursive));
        expect(null, client.getData("/app", false, null));
        expect(List.of("/private"), client.getEphemerals());
        try {
            client.multi(List.of(Op.delete("/private", -1), Op.delete("/app", -1)));
            throw new AssertionError("a node with children was deleted");
        } catch (KeeperException.NotEmptyException expected) {
            expect(1, client.exists("/private", false).getVersion());
        }
        client.close();
    }

    private static String nextChange(BlockingQueue<WatchedEvent> events) throws InterruptedException {
        WatchedEvent event = events.take();
        return event.getType() == EventType.None ? nextChange(events) : event.getType() + " " + event.getPath();
    }

    private static void expect(Object expected, Object actual) {
        if (!Objects.equals(expected, actual)) {
            throw new AssertionError("expected " + expected + ", got " + actual);
        }
    }
}
