/*
 * Multiplies a matrix by a vector with CLBlast, tuned by KUBEFPGA_TUNING, and checks the result.
 *
 *     cc sgemv_example.c $(pkg-config --cflags --libs kubefpga-clblast)
 */
#define CL_TARGET_OPENCL_VERSION 120

#include <kubefpga/clblast.h>

#include <clblast_c.h>
#include <stdio.h>
#include <stdlib.h>

/* CLBlast runs XgemvFastRot if WGS3 * WPT3 divides the rows, and WGS3 the columns. */
enum {
    ROWS = 4096,
    COLUMNS = 256,
};

static float matrix[ROWS][COLUMNS];
static float vector[COLUMNS];
static float product[ROWS];

static void check(const char *call, int status)
{
    if (status == 0)
        return;
    fprintf(stderr, "%s failed with status %d\n", call, status);
    exit(EXIT_FAILURE);
}

static cl_device_id first_device(void)
{
    cl_platform_id platform;
    cl_device_id device;

    check("clGetPlatformIDs", clGetPlatformIDs(1, &platform, NULL));
    check("clGetDeviceIDs", clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    return device;
}

/* Small whole numbers, whose sums are exact in any order. */
static void fill_inputs(void)
{
    for (int column = 0; column < COLUMNS; column++) {
        vector[column] = (float)(column % 7 - 3);
        for (int row = 0; row < ROWS; row++)
            matrix[row][column] = (float)((row * 31 + column * 17) % 23 - 11);
    }
}

static cl_mem upload(cl_context context, void *data, size_t size)
{
    cl_int status;
    cl_mem buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, size, data, &status);

    check("clCreateBuffer", status);
    return buffer;
}

static void multiply(cl_device_id device)
{
    cl_int status;
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);

    check("clCreateContext", status);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, &status);
    check("clCreateCommandQueue", status);

    cl_mem a = upload(context, matrix, sizeof matrix);
    cl_mem x = upload(context, vector, sizeof vector);
    cl_mem y = upload(context, product, sizeof product);

    check("CLBlastSgemv", CLBlastSgemv(CLBlastLayoutRowMajor, CLBlastTransposeNo, ROWS, COLUMNS, 1,
                                       a, 0, COLUMNS, x, 0, 1, 0, y, 0, 1, &queue, NULL));
    check("clEnqueueReadBuffer",
          clEnqueueReadBuffer(queue, y, CL_TRUE, 0, sizeof product, product, 0, NULL, NULL));
    clReleaseMemObject(a);
    clReleaseMemObject(x);
    clReleaseMemObject(y);
    clReleaseCommandQueue(queue);
    clReleaseContext(context);
}

static int count_right_rows(void)
{
    int right = 0;

    for (int row = 0; row < ROWS; row++) {
        float sum = 0;

        for (int column = 0; column < COLUMNS; column++)
            sum += matrix[row][column] * vector[column];
        right += product[row] == sum;
    }
    return right;
}

int main(void)
{
    cl_device_id device = first_device();
    char error[512];
    int applied = kubefpga_clblast_apply(device, error, sizeof error);

    if (applied < 0) {
        fprintf(stderr, "cannot tune CLBlast: %s\n", error);
        return EXIT_FAILURE;
    }
    printf("parameter sets applied: %d\n", applied);

    fill_inputs();
    multiply(device);

    int right = count_right_rows();
    printf("rows that are right: %d of %d\n", right, ROWS);
    return right == ROWS ? EXIT_SUCCESS : EXIT_FAILURE;
}
