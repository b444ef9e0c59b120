/* Fused loops over whole arrays. A loop's words are its kind and the lengths of its three axes,
   then the address and the three strides, in bytes, of each operand and result. */

struct position {
    word h, i, j;
};

#define ENTRY(place) \
    *(real *)((place)[0] + t.h * (place)[1] + t.i * (place)[2] + t.j * (place)[3])

/* GENERATED */

/* Loops that do not depend on each other, one for each blockIdx.y. `code` starts with their places.
   */
extern "C" __global__ void __launch_bounds__(TILE * LANES) loops(const word *code) {
    const word *a = code + code[blockIdx.y];
    word size = a[1] * a[2] * a[3], threads = (word)gridDim.x * blockDim.x;
    for (word e = (word)blockIdx.x * blockDim.x + threadIdx.x; e < size; e += threads) {
        const position t = {e / a[3] / a[2], e / a[3] % a[2], e % a[3]};
        run(a[0], t, a + 4);
    }
}
