#include "simgpu/cuda/array.h"

#include <stdlib.h>

#include "simgpu/cuda/capture.h"

static void array_finish(void *object)
{
    struct array *array = object;

    object_free_all(&array->levels);
    for (uint64_t i = 0; i < array->n_backing; i++)
        if (array->backing[i])
            physical_map(&array->backing[i], NULL);
    free(array->backing);
    device_hold(array->device, &array->held_mib, 0);
}

static const struct object_type array_types[] = {
    [CU_RESOURCE_TYPE_ARRAY] = {sizeof(struct array), array_finish},
    [CU_RESOURCE_TYPE_MIPMAPPED_ARRAY] = {sizeof(struct array), array_finish},
};

/* A level is part of its mipmapped array, so its handle cannot be destroyed or mapped. */
static const struct object_type level_type = {.size = sizeof(struct object)};

struct array *array_find(CUresourcetype type, const void *handle, unsigned flags)
{
    struct array *array =
        type <= CU_RESOURCE_TYPE_MIPMAPPED_ARRAY ? object_find(&array_types[type], handle) : NULL;

    return array && (array->flags & flags) == flags ? array : NULL;
}

static bool provide(struct array *array)
{
    uint64_t bytes = layout_bytes(&array->layout);

    if (!(array->flags & (CUDA_ARRAY3D_SPARSE | CUDA_ARRAY3D_DEFERRED_MAPPING)))
        return device_hold(array->device, &array->held_mib, device_pages_mib(bytes));

    uint64_t n = array->flags & CUDA_ARRAY3D_SPARSE ? bytes / TILE_BYTES : 1;

    array->backing = calloc(n, sizeof(*array->backing));
    array->n_backing = array->backing ? n : 0;
    return array->backing;
}

static CUresult create(CUresourcetype type, void **handle, const CUDA_ARRAY3D_DESCRIPTOR *shape,
                       unsigned n_levels)
{
    DRIVER_ENTER();
    struct layout layout;
    struct context *context;
    CUresult result = capture_begin_unsafe_call(&context);

    if (result)
        return result;
    if (!handle || !shape || !layout_init(&layout, shape, n_levels))
        return CUDA_ERROR_INVALID_VALUE;

    struct array *array = object_new(&array_types[type], &context->objects);
    if (!array)
        return CUDA_ERROR_OUT_OF_MEMORY;
    array->device = context->device;
    array->layout = layout;
    array->flags = shape->Flags;
    if (!provide(array)) {
        object_free(&array->object);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    *handle = array->object.handle;
    return CUDA_SUCCESS;
}

static CUresult destroy(CUresourcetype type, const void *handle)
{
    DRIVER_ENTER();
    struct array *array = array_find(type, handle, 0);
    CUresult result = array ? capture_check_unsafe_call() : CUDA_ERROR_INVALID_HANDLE;

    if (!result)
        object_free(&array->object);
    return result;
}

static CUresult report_needs(CUresourcetype type, const void *handle, CUdevice device,
                             CUDA_ARRAY_MEMORY_REQUIREMENTS *needs)
{
    DRIVER_ENTER();
    const struct array *array = array_find(type, handle, CUDA_ARRAY3D_DEFERRED_MAPPING);

    if (!needs || !array || !driver_device(device))
        return CUDA_ERROR_INVALID_VALUE;
    *needs = (CUDA_ARRAY_MEMORY_REQUIREMENTS){layout_bytes(&array->layout), TILE_BYTES};
    return CUDA_SUCCESS;
}

static CUresult report_tiles(CUresourcetype type, const void *handle,
                             CUDA_ARRAY_SPARSE_PROPERTIES *properties)
{
    DRIVER_ENTER();
    const struct array *array = array_find(type, handle, CUDA_ARRAY3D_SPARSE);

    if (!properties || !array)
        return CUDA_ERROR_INVALID_VALUE;

    const struct layout *layout = &array->layout;

    *properties = (CUDA_ARRAY_SPARSE_PROPERTIES){
        .tileExtent = {layout->tile.width, layout->tile.height, layout->tile.depth},
        .miptailFirstLevel = layout->first_tail_level,
        .miptailSize = layout_tail_bytes(layout),
    };
    return CUDA_SUCCESS;
}

CUresult cuArray3DCreate_v2(CUarray *array, const CUDA_ARRAY3D_DESCRIPTOR *shape)
{
    return create(CU_RESOURCE_TYPE_ARRAY, (void **)array, shape, 1);
}

CUresult cuArrayCreate_v2(CUarray *array, const CUDA_ARRAY_DESCRIPTOR *shape)
{
    if (!shape)
        return cuArray3DCreate_v2(array, NULL);
    return cuArray3DCreate_v2(array, &(CUDA_ARRAY3D_DESCRIPTOR){shape->Width, shape->Height, 0,
                                                                shape->Format, shape->NumChannels});
}

CUresult cuMipmappedArrayCreate(CUmipmappedArray *mipmap, const CUDA_ARRAY3D_DESCRIPTOR *shape,
                                unsigned int n_levels)
{
    return create(CU_RESOURCE_TYPE_MIPMAPPED_ARRAY, (void **)mipmap, shape, n_levels);
}

CUresult cuArrayDestroy(CUarray array)
{
    return destroy(CU_RESOURCE_TYPE_ARRAY, array);
}

CUresult cuMipmappedArrayDestroy(CUmipmappedArray mipmap)
{
    return destroy(CU_RESOURCE_TYPE_MIPMAPPED_ARRAY, mipmap);
}

CUresult cuArrayGetMemoryRequirements(CUDA_ARRAY_MEMORY_REQUIREMENTS *needs, CUarray array,
                                      CUdevice device)
{
    return report_needs(CU_RESOURCE_TYPE_ARRAY, array, device, needs);
}

CUresult cuMipmappedArrayGetMemoryRequirements(CUDA_ARRAY_MEMORY_REQUIREMENTS *needs,
                                               CUmipmappedArray mipmap, CUdevice device)
{
    return report_needs(CU_RESOURCE_TYPE_MIPMAPPED_ARRAY, mipmap, device, needs);
}

CUresult cuArrayGetSparseProperties(CUDA_ARRAY_SPARSE_PROPERTIES *properties, CUarray array)
{
    return report_tiles(CU_RESOURCE_TYPE_ARRAY, array, properties);
}

CUresult cuMipmappedArrayGetSparseProperties(CUDA_ARRAY_SPARSE_PROPERTIES *properties,
                                             CUmipmappedArray mipmap)
{
    return report_tiles(CU_RESOURCE_TYPE_MIPMAPPED_ARRAY, mipmap, properties);
}

CUresult cuMipmappedArrayGetLevel(CUarray *handle, CUmipmappedArray mipmap, unsigned int level)
{
    DRIVER_ENTER();
    struct array *array = array_find(CU_RESOURCE_TYPE_MIPMAPPED_ARRAY, mipmap, 0);

    if (!array)
        return CUDA_ERROR_INVALID_HANDLE;
    if (!handle || level >= array->layout.n_levels)
        return CUDA_ERROR_INVALID_VALUE;
    if (!array->level_handles[level]) {
        const struct object *object = object_new(&level_type, &array->levels);

        if (!object)
            return CUDA_ERROR_OUT_OF_MEMORY;
        array->level_handles[level] = object->handle;
    }
    *handle = array->level_handles[level];
    return CUDA_SUCCESS;
}
