import org.apache.zookeeper.CreateMode;
import org.apache.zookeeper.KeeperException;
import org.apache.zookeeper.ZooDefs;
import org.apache.zookeeper.ZooKeeper;

/** Connects once, makes a private node and prints its owner, or prints why it could not. */
public class Probe {
    public static void main(String[] arguments) throws Exception {
        ZooKeeper client = new ZooKeeper(arguments[0], 30_000, event -> {});
        try {
            String path = client.create("/n", null, ZooDefs.Ids.CREATOR_ALL_ACL, CreateMode.EPHEMERAL_SEQUENTIAL);
            var owner = client.getACL(path, null).get(0).getId();
            System.out.print(owner.getScheme() + ":" + owner.getId());
        } catch (KeeperException refusal) {
            System.out.print(refusal.code());
        }
        System.out.flush();
        Runtime.getRuntime().halt(0);
    }
}
