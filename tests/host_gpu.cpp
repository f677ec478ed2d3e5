// Just enough of CUDA for kernel.cu. The threads of a warp take turns, and give way at each shuffle.
#include <math.h>
#include <string.h>
#include <ucontext.h>

#include <utility>

#define __global__
constexpr unsigned WARP = 32;
static struct { unsigned x; } threadIdx, blockIdx;
static ucontext_t scheduler, threads[WARP];
static char stacks[WARP][1 << 18];
static double offered[2][WARP];
static unsigned long long shuffles[WARP], *arguments;
static bool ended[WARP];
static int faults;

template <class T> static T from_bits(unsigned long long bits) {
    T value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static double __longlong_as_double(long long bits) { return from_bits<double>(bits); }

static double __shfl_xor_sync(unsigned members, double value, unsigned difference) {
    const unsigned self = threadIdx.x, other = self ^ difference;
    const unsigned long long count = ++shuffles[self];
    offered[count % 2][self] = value;
    swapcontext(&threads[self], &scheduler);
    faults += !(members >> self & members >> other & 1);
    for (unsigned thread = 0; thread < WARP; thread++) faults += members >> thread & 1 && shuffles[thread] < count;
    return offered[count % 2][other];
}

#include "kernel.cu"

template <class... T> constexpr size_t count_of(void (*)(T...)) { return sizeof...(T); }

template <class... T, size_t... at> static void call(void (*function)(T...), std::index_sequence<at...>) {
    function(from_bits<T>(arguments[at])...);
}

static void run_thread() {
    call(kernel, std::make_index_sequence<count_of(kernel)>());
    ended[threadIdx.x] = true;
}

extern "C" int launch(unsigned blocks, unsigned long long *words, unsigned count) {
    arguments = words;
    faults = count != count_of(kernel) || !blocks;
    for (blockIdx.x = 0; blockIdx.x < blocks && !faults; blockIdx.x++) {
        for (unsigned thread = 0; thread < WARP; thread++) {
            getcontext(&threads[thread]);
            threads[thread].uc_stack = {stacks[thread], 0, sizeof stacks[thread]};
            threads[thread].uc_link = &scheduler;
            makecontext(&threads[thread], run_thread, 0);
            shuffles[thread] = ended[thread] = 0;
        }
        for (bool running = true; std::exchange(running, false);)
            for (threadIdx.x = 0; threadIdx.x < WARP; threadIdx.x++)
                if (!ended[threadIdx.x]) running = true, swapcontext(&scheduler, &threads[threadIdx.x]);
    }
    return faults;
}
