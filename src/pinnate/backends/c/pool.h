/* Worker threads that outlive a call. A job hands out its own work, so it never waits for a worker
   to wake, and a caller that finds the pool taken just works alone. */

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

/* How often an idle worker yields its CPU before it sleeps: about a fifth of a millisecond. */
#define PATIENCE 400

typedef struct job {
    void (*work)(struct job *, word thread);
    word threads;
} job;

static struct {
    pthread_mutex_t owner, lock;
    pthread_cond_t wake;
    word workers;
    _Atomic word epoch, inside;
    job *_Atomic current;
} pool;

static void reset_pool(void) {
    pthread_mutex_init(&pool.owner, 0);
    pthread_mutex_init(&pool.lock, 0);
    pthread_cond_init(&pool.wake, 0);
    pool.workers = pool.inside = 0;
    pool.current = 0;
}

__attribute__((constructor)) static void start_pool(void) {
    reset_pool();
    pthread_atfork(0, 0, reset_pool); /* a forked child has none of the workers */
}

static void *serve(void *thread) {
    for (;;) {
        word seen = pool.epoch;
        pool.inside++;
        job *current = pool.current;
        if (current && (word)thread < current->threads) current->work(current, (word)thread);
        pool.inside--;
        for (int i = 0; i < PATIENCE && pool.epoch == seen; i++) sched_yield();
        if (pool.epoch != seen) continue;
        pthread_mutex_lock(&pool.lock);
        while (pool.epoch == seen) pthread_cond_wait(&pool.wake, &pool.lock);
        pthread_mutex_unlock(&pool.lock);
    }
    return 0;
}

static int add_worker(void) {
    pthread_t id;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 8 << 20);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    int added = !pthread_create(&id, &attributes, serve, (void *)(pool.workers + 1));
    pthread_attr_destroy(&attributes);
    pool.workers += added;
    return added;
}

static void share(job *task) {
    if (task->threads < 2 || pthread_mutex_trylock(&pool.owner)) {
        task->work(task, 0);
        return;
    }
    while (pool.workers + 1 < task->threads && add_worker()) {}
    pool.current = task;
    pthread_mutex_lock(&pool.lock);
    pool.epoch++;
    pthread_mutex_unlock(&pool.lock);
    pthread_cond_broadcast(&pool.wake);
    task->work(task, 0);
    pool.current = 0;
    while (pool.inside) sched_yield();
    pthread_mutex_unlock(&pool.owner);
}
