/* Checks that the C client keeps its session and watches through a restart. */

#define THREADED
#include <assert.h>
#include <semaphore.h>
#include <stdio.h>
#include <string.h>
#include <zookeeper/zookeeper.h>

enum { SESSION_TIMEOUT_MS = 40000 };

static sem_t connected, changed;

static void on_event(zhandle_t *client, int type, int state, const char *path, void *context) {
    (void)client;
    (void)context;
    assert(state != ZOO_EXPIRED_SESSION_STATE);
    if (type == ZOO_SESSION_EVENT && state == ZOO_CONNECTED_STATE) {
        sem_post(&connected);
    } else if (type == ZOO_CHANGED_EVENT && strcmp(path, "/held") == 0) {
        sem_post(&changed);
    }
}

int main(int count, char **arguments) {
    assert(count == 2);
    sem_init(&connected, 0, 0);
    sem_init(&changed, 0, 0);
    zhandle_t *client = zookeeper_init(arguments[1], on_event, SESSION_TIMEOUT_MS, NULL, NULL, 0);
    assert(client != NULL);
    sem_wait(&connected);

    struct Stat stat;
    assert(zoo_create(client, "/held", "old", 3, &ZOO_OPEN_ACL_UNSAFE, ZOO_EPHEMERAL, NULL, 0) == ZOK);
    assert(zoo_exists(client, "/held", 1, &stat) == ZOK);

    puts("ready for the restart");
    fflush(stdout);
    sem_wait(&connected);

    char created[32];
    zoo_op_t steps[2];
    zoo_op_result_t results[2];
    zoo_set_op_init(&steps[0], "/held", "new", 3, 0, NULL);
    zoo_create_op_init(&steps[1], "/item-", NULL, -1, &ZOO_OPEN_ACL_UNSAFE, ZOO_SEQUENCE, created, sizeof created);
    assert(zoo_multi(client, 2, steps, results) == ZOK);
    assert(strcmp(created, "/item-0000000001") == 0);
    sem_wait(&changed);
    assert(zoo_multi(client, 2, steps, results) == ZBADVERSION);

    char data[8];
    int length = sizeof data;
    assert(zoo_get(client, "/held", 0, data, &length, &stat) == ZOK);
    assert(length == 3 && memcmp(data, "new", 3) == 0);
    assert(stat.ephemeralOwner == zoo_client_id(client)->client_id);
    return zookeeper_close(client);
}
