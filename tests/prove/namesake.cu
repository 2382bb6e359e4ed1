extern "C" __global__ void namesake(float *data, int count) {
    data[threadIdx.x] = (float)count;
}
