/* Workspace for calls that bring none. The pool is private, so that its settings and its contents
 * never touch the application's own. In a capture, borrowing and returning become graph nodes. */
#include "cuda/state.h"

static CUresult create_pool(const tcmm_gpu *gpu, CUmemoryPool *pool) {
    const CUmemPoolProps properties = {
        .allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
        .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = gpu->info.ordinal}};
    CUresult result = tcmm_driver.cuMemPoolCreate(pool, &properties);
    if (result != CUDA_SUCCESS)
        return result;
    /* By default, every synchronisation would give the memory back. */
    cuuint64_t kept_bytes = 2 * TCMM_MAX_WORKSPACE_BYTES;
    result =
        tcmm_driver.cuMemPoolSetAttribute(*pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &kept_bytes);
    if (result != CUDA_SUCCESS)
        (void)tcmm_driver.cuMemPoolDestroy(*pool);
    return result;
}

CUresult tcmm_pool_prepare(tcmm_gpu *gpu) {
    if (atomic_load(&gpu->pool))
        return CUDA_SUCCESS;
    const tcmm_capture_mode saved = tcmm_capture_relax();
    CUmemoryPool pool;
    CUmemoryPool none = NULL;
    const CUresult result = create_pool(gpu, &pool);
    if (result == CUDA_SUCCESS && !atomic_compare_exchange_strong(&gpu->pool, &none, pool))
        (void)tcmm_driver.cuMemPoolDestroy(pool); /* another thread was first */
    tcmm_capture_restore(saved);
    return result;
}

CUresult tcmm_pool_borrow(tcmm_gpu *gpu, CUstream stream, size_t bytes, void **memory) {
    CUresult result = tcmm_pool_prepare(gpu);
    if (result != CUDA_SUCCESS)
        return result;
    CUdeviceptr address = 0;
    const tcmm_capture_mode saved = tcmm_capture_relax();
    result = tcmm_driver.cuMemAllocFromPoolAsync(&address, bytes, atomic_load(&gpu->pool), stream);
    tcmm_capture_restore(saved);
    *memory = tcmm_pointer_of(address);
    return result;
}

CUresult tcmm_pool_return(CUstream stream, void *memory) {
    const tcmm_capture_mode saved = tcmm_capture_relax();
    const CUresult result = tcmm_driver.cuMemFreeAsync((uintptr_t)memory, stream);
    tcmm_capture_restore(saved);
    return result;
}
