/* Worker threads that outlive a call. A job hands out its own work, so it never waits for a worker
   to wake, and a caller that finds the pool taken just works alone. */

#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <time.h>

#define MOST_WORKERS 1023
/* How long a waiting thread spins before it sleeps, in seconds: enough to bridge two calls. */
#define PATIENCE 2e-4

typedef struct job {
    void (*work)(struct job *, word thread);
    word threads;
} job;

static struct {
    pthread_mutex_t owner, lock;
    pthread_cond_t wake;
    pthread_t ids[MOST_WORKERS];
    word workers, placed;
    _Atomic word epoch, inside;
    job *_Atomic current;
} pool;

static void reset_pool(void) {
    pthread_mutex_init(&pool.owner, 0);
    pthread_mutex_init(&pool.lock, 0);
    pthread_cond_init(&pool.wake, 0);
    pool.workers = pool.placed = pool.inside = 0;
    pool.current = 0;
}

__attribute__((constructor)) static void start_pool(void) {
    reset_pool();
    pthread_atfork(0, 0, reset_pool); /* a forked child has none of the workers */
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + 1e-9 * time.tv_nsec;
}

static void *serve(void *thread) {
    for (;;) {
        word seen = pool.epoch;
        pool.inside++;
        job *current = pool.current;
        if (current && (word)thread < current->threads) current->work(current, (word)thread);
        pool.inside--;
        for (double end = now() + PATIENCE; pool.epoch == seen && now() < end;) {}
        if (pool.epoch != seen) continue;
        pthread_mutex_lock(&pool.lock);
        while (pool.epoch == seen) pthread_cond_wait(&pool.wake, &pool.lock);
        pthread_mutex_unlock(&pool.lock);
    }
    return 0;
}

static int add_worker(void) {
    if (pool.workers == MOST_WORKERS) return 0;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 8 << 20);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    word number = pool.workers + 1;
    int added = !pthread_create(pool.ids + pool.workers, &attributes, serve, (void *)number);
    pthread_attr_destroy(&attributes);
    pool.workers += added;
    return added;
}

/* Let the workers run on any of the caller's CPUs but its present one. OpenBLAS's idle threads
   spin, so every CPU looks busy to Linux, and it would queue a woken worker behind its waker. */
static void place_workers(void) {
#ifdef __linux__
    static cpu_set_t last;
    cpu_set_t cpus;
    if (sched_getaffinity(0, sizeof cpus, &cpus)) return;
    if (CPU_COUNT(&cpus) > 1) CPU_CLR(sched_getcpu(), &cpus);
    if (!CPU_EQUAL(&cpus, &last)) last = cpus, pool.placed = 0;
    while (pool.placed < pool.workers)
        pthread_setaffinity_np(pool.ids[pool.placed++], sizeof cpus, &cpus);
#endif
}

static void share(job *task) {
    if (task->threads < 2 || pthread_mutex_trylock(&pool.owner)) {
        task->work(task, 0);
        return;
    }
    while (pool.workers + 1 < task->threads && add_worker()) {}
    place_workers();
    pool.current = task;
    pthread_mutex_lock(&pool.lock);
    pool.epoch++;
    pthread_mutex_unlock(&pool.lock);
    pthread_cond_broadcast(&pool.wake);
    task->work(task, 0);
    pool.current = 0;
    for (double end = now() + PATIENCE; pool.inside;)
        if (now() > end) nanosleep(&(struct timespec){0, 20000}, 0);
    pthread_mutex_unlock(&pool.owner);
}
