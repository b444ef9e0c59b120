/* What comes before a sweep and after it. These kernels are the same for every program. */

extern "C" __global__ void fill_table(const word *addresses, real *table, word size) {
    word i = (word)blockIdx.x * blockDim.x + threadIdx.x;
    if (i < size) table[i] = *(const real *)addresses[i];
}

/* Entry i of the gradient adds up the sums from sources[starts[i]] on. Those below `entries` have a
   part from each of the `tiles`, and the others lie whole behind these parts. There are no atomic
   additions, so the order is fixed and a run repeats. */
extern "C" __global__ void __launch_bounds__(TILE * LANES) collect(
    const word *starts, const word *sources, const real *sums, real *gradient, word size,
    word tiles, word entries, word adds) {
    __shared__ real shares[LANES][TILE];
    word i = (word)blockIdx.x * TILE + threadIdx.x;
    real sum = 0;
    if (i < size)
        for (word j = starts[i]; j < starts[i + 1]; j++) {
            word first = sources[j] < entries ? 0 : tiles - 1;
            for (word tile = first + threadIdx.y; tile < tiles; tile += LANES)
                sum += sums[tile * entries + sources[j]];
        }
    shares[threadIdx.y][threadIdx.x] = sum;
    __syncthreads();
    if (i < size && threadIdx.y == 0) {
        for (int lane = 1; lane < LANES; lane++) sum += shares[lane][threadIdx.x];
        gradient[i] = adds ? gradient[i] + sum : sum;
    }
}
