/* What CUDA source needs in order to run on the host. The grid is a loop over blocks. The threads
   of a block are coroutines that take turns from one barrier to the next, so a missing barrier
   gives a wrong result here, as it might on a GPU. */

#include <coroutine>

struct thread {
    struct promise_type {
        thread get_return_object() {
            return {std::coroutine_handle<promise_type>::from_promise(*this)};
        }
        std::suspend_always initial_suspend() { return {}; }
        std::suspend_always final_suspend() noexcept { return {}; }
        void return_void() {}
        void unhandled_exception() {}
    };
    std::coroutine_handle<> handle;
};

static struct {
    unsigned x, y;
} gridDim, blockDim, blockIdx, threadIdx;

#define __device__
#define __forceinline__ inline
#define __launch_bounds__(threads)
#define __shared__ static
#define __syncthreads() co_await std::suspend_always()
#define __int_as_float(bits) __builtin_bit_cast(float, bits)

/* Returns 1 if some threads of a block ended while others waited at a barrier. */
template <class Start> static int launch(const unsigned *shape, Start start) {
    gridDim = {shape[0], shape[1]}, blockDim = {shape[2], shape[3]};
    unsigned count = blockDim.x * blockDim.y;
    thread threads[1024];
    for (blockIdx.y = gridDim.y; blockIdx.y--;)
        for (blockIdx.x = gridDim.x; blockIdx.x--;) {
            for (unsigned i = 0; i < count; i++) threads[i] = start();
            for (unsigned done = 0; done < count;) {
                for (unsigned turn = 0; turn < count; turn++) {
                    unsigned i = blockIdx.x % 2 ? count - 1 - turn : turn;
                    threadIdx = {i % blockDim.x, i / blockDim.x};
                    threads[i].handle.resume();
                    done += threads[i].handle.done();
                }
                if (done % count) return 1;
            }
            for (unsigned i = 0; i < count; i++) threads[i].handle.destroy();
        }
    return 0;
}
