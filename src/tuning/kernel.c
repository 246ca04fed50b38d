/* crds/kerneltunings.yaml states the same rules, and a test compares the two. */
#include <kubefpga/tuning/kernel.h>

#include <kubefpga/base/text.h>

enum {
    MAX_VECTOR_WIDTH = 16
};

size_t tuning_kernel_parameter_count(const struct tuning_kernel *kernel)
{
    size_t count = 0;

    while (count < TUNING_MAX_PARAMETERS && kernel->parameters[count].name)
        count++;
    return count;
}

/* 0 where the kernel has no such parameter. */
static uint64_t value_of(const struct tuning_values *values, const char *name)
{
    for (size_t i = 0; i < TUNING_MAX_PARAMETERS; i++) {
        if (text_equal(values->kernel->parameters[i].name, name))
            return values->of[i];
    }
    return 0;
}

static int check_divides(const struct tuning_values *values, const char *name, uint64_t divisor,
                         const char *formula, struct error *err)
{
    uint64_t value = value_of(values, name);

    if (divisor > 0 && value % divisor == 0)
        return 0;
    return error_set(err, "%s=%ju must be a multiple of %s, which is %ju", name, (uintmax_t)value,
                     formula, (uintmax_t)divisor);
}

/* These use the `values` and `err` of the function that they are in. */
#define MULTIPLE(name, a) check_divides(values, #name, value_of(values, #a), #a, err)
#define MULTIPLE_OF_PRODUCT(name, a, b)                                                            \
    check_divides(values, #name, value_of(values, #a) * value_of(values, #b), #a "*" #b, err)
#define MULTIPLE_OF_QUOTIENT(name, a, b, c)                                                        \
    check_divides(values, #name,                                                                   \
                  quotient(value_of(values, #a) * value_of(values, #b), value_of(values, #c)),     \
                  #a "*" #b "/" #c, err)

static uint64_t quotient(uint64_t dividend, uint64_t divisor)
{
    return divisor > 0 ? dividend / divisor : 0;
}

static int check_gemv_fast(const struct tuning_values *values, struct error *err)
{
    return MULTIPLE(WPT2, VW2);
}

static int check_gemv_fast_rot(const struct tuning_values *values, struct error *err)
{
    if (value_of(values, "WGS3") < value_of(values, "WPT3"))
        return error_set(err, "WGS3=%ju must be at least WPT3, which is %ju",
                         (uintmax_t)value_of(values, "WGS3"), (uintmax_t)value_of(values, "WPT3"));
    return MULTIPLE(WPT3, VW3);
}

static int check_gemm(const struct tuning_values *values, struct error *err)
{
    if (MULTIPLE(KWG, KWI) < 0 || MULTIPLE_OF_PRODUCT(MWG, MDIMC, VWM) < 0 ||
        MULTIPLE_OF_PRODUCT(MWG, MDIMA, VWM) < 0 || MULTIPLE_OF_PRODUCT(NWG, NDIMC, VWN) < 0 ||
        MULTIPLE_OF_PRODUCT(NWG, NDIMB, VWN) < 0)
        return -1;
    if (value_of(values, "GEMMK") == 1)
        return MULTIPLE(KREG, VWN);
    if (MULTIPLE_OF_QUOTIENT(KWG, MDIMC, NDIMC, MDIMA) < 0)
        return -1;
    return MULTIPLE_OF_QUOTIENT(KWG, MDIMC, NDIMC, NDIMB);
}

static int check_gemm_direct(const struct tuning_values *values, struct error *err)
{
    if (MULTIPLE(WGD, KWID) < 0 || MULTIPLE_OF_PRODUCT(WGD, MDIMCD, VWMD) < 0 ||
        MULTIPLE_OF_PRODUCT(WGD, MDIMAD, VWMD) < 0 || MULTIPLE_OF_PRODUCT(WGD, NDIMCD, VWND) < 0 ||
        MULTIPLE_OF_PRODUCT(WGD, NDIMBD, VWND) < 0 ||
        MULTIPLE_OF_QUOTIENT(WGD, MDIMCD, NDIMCD, MDIMAD) < 0)
        return -1;
    return MULTIPLE_OF_QUOTIENT(WGD, MDIMCD, NDIMCD, NDIMBD);
}

/* clang-format off */
#define SIZE(name) { #name, TUNING_SIZE }
#define SWITCH(name) { #name, TUNING_SWITCH }
#define WIDTH(name) { #name, TUNING_VECTOR_WIDTH }
#define DIRECT_GEMM_PARAMETERS                                                                     \
    { SIZE(KWID), SIZE(MDIMAD), SIZE(MDIMCD), SIZE(NDIMBD), SIZE(NDIMCD), SWITCH(PADA),            \
      SWITCH(PADB), WIDTH(VWMD), WIDTH(VWND), SIZE(WGD) }

static const struct tuning_kernel kernels[] = {
    { "Copy", "copy",
      .parameters = { SIZE(COPY_DIMX), SIZE(COPY_DIMY), WIDTH(COPY_VW), SIZE(COPY_WPT) } },
    { "GemmRoutine", "gemm_routine",
      .parameters = { { "XGEMM_MIN_INDIRECT_SIZE", TUNING_THRESHOLD } } },
    { "Invert", "invert",
      .parameters = { SIZE(INTERNAL_BLOCK_SIZE), SWITCH(LOCALPAD), SIZE(TMMWGSX), SIZE(TMMWGSY) } },
    { "Pad", "pad",
      .parameters = { SIZE(PAD_DIMX), SIZE(PAD_DIMY), SIZE(PAD_WPTX), SIZE(PAD_WPTY) } },
    { "Padtranspose", "padtranspose",
      .parameters = { SWITCH(PADTRA_PAD), SIZE(PADTRA_TILE), SIZE(PADTRA_WPT) } },
    { "Transpose", "transpose",
      .parameters = { SIZE(TRA_DIM), SWITCH(TRA_PAD), SWITCH(TRA_SHUFFLE), WIDTH(TRA_WPT) } },
    { "TrsvRoutine", "trsv_routine", .parameters = { SIZE(TRSV_BLOCK_SIZE) } },
    { "Xaxpy", "xaxpy", .parameters = { WIDTH(VW), SIZE(WGS), SIZE(WPT) } },
    { "Xconvgemm", "xconvgemm", DIRECT_GEMM_PARAMETERS, .check = check_gemm_direct },
    /* It sums by halving the work group, so any other size would drop terms. */
    { "Xdot", "xdot", { { "WGS1", TUNING_POWER_OF_TWO }, { "WGS2", TUNING_POWER_OF_TWO } },
      .has_stage_for_each_parameter = true },
    { "Xgemm", "xgemm",
      { SWITCH(GEMMK), SIZE(KREG), SIZE(KWG), SIZE(KWI), SIZE(MDIMA), SIZE(MDIMC), SIZE(MWG),
        SIZE(NDIMB), SIZE(NDIMC), SIZE(NWG), SWITCH(SA), SWITCH(SB), SWITCH(STRM), SWITCH(STRN),
        WIDTH(VWM), WIDTH(VWN) },
      .check = check_gemm },
    { "XgemmDirect", "xgemm_direct", DIRECT_GEMM_PARAMETERS, .check = check_gemm_direct },
    { "Xgemv", "xgemv", .parameters = { SIZE(WGS1), SIZE(WPT1) } },
    { "XgemvFast", "xgemv_fast", { WIDTH(VW2), SIZE(WGS2), SIZE(WPT2) }, .check = check_gemv_fast },
    { "XgemvFastRot", "xgemv_fast_rot", { WIDTH(VW3), SIZE(WGS3), SIZE(WPT3) },
      .check = check_gemv_fast_rot },
    { "Xger", "xger", .parameters = { SIZE(WGS1), SIZE(WGS2), SIZE(WPT) } },
};
/* clang-format on */

/* Adds an item to the list that ends the error's text. */
static void list_in_error(struct error *err, size_t index, const char *item)
{
    error_set(err, "%s%s %s", err->text, index > 0 ? "," : "", item);
}

const struct tuning_kernel *tuning_kernel_named(const char *name, struct error *err)
{
    for (size_t i = 0; i < ARRAY_SIZE(kernels); i++) {
        if (text_equal(name, kernels[i].name))
            return &kernels[i];
    }
    error_set(err, "unknown kernel \"%.64s\": CLBlast has", name);
    for (size_t i = 0; i < ARRAY_SIZE(kernels); i++)
        list_in_error(err, i, kernels[i].name);
    return NULL;
}

const struct tuning_kernel *tuning_kernel_of_family(const char *family, struct error *err)
{
    for (size_t i = 0; i < ARRAY_SIZE(kernels); i++) {
        if (text_equal(family, kernels[i].family))
            return &kernels[i];
    }
    error_set(err, "unknown kernel_family \"%.64s\": CLBlast's database takes", family);
    for (size_t i = 0; i < ARRAY_SIZE(kernels); i++)
        list_in_error(err, i, kernels[i].family);
    return NULL;
}

static int list_parameters(const struct tuning_kernel *kernel, struct error *err)
{
    error_set(err, "%s: %s takes", err->text, kernel->name);
    for (size_t i = 0; i < tuning_kernel_parameter_count(kernel); i++)
        list_in_error(err, i, kernel->parameters[i].name);
    return -1;
}

/* NULL, or what the value would have to be. */
static const char *unmet_range(enum tuning_range range, json_int_t value)
{
    bool is_size = value >= 1 && value <= TUNING_MAX_VALUE;
    bool is_power = is_size && (value & (value - 1)) == 0;

    switch (range) {
    case TUNING_THRESHOLD:
        return is_size || value == 0 ? NULL : "from 0 to 65536";
    case TUNING_SWITCH:
        return value == 0 || value == 1 ? NULL : "0 or 1";
    case TUNING_VECTOR_WIDTH:
        return is_power && value <= MAX_VECTOR_WIDTH ? NULL : "1, 2, 4, 8 or 16";
    case TUNING_POWER_OF_TWO:
        return is_power ? NULL : "a power of two, up to 65536";
    default:
        return is_size ? NULL : "from 1 to 65536";
    }
}

int tuning_values_read_one(const json_t *object, size_t index, struct tuning_values *values,
                           struct error *err)
{
    const struct tuning_parameter *parameter = &values->kernel->parameters[index];
    const json_t *value = json_object_get(object, parameter->name);

    if (!value) {
        error_set(err, "the parameter %s is missing", parameter->name);
        return list_parameters(values->kernel, err);
    }
    if (!json_is_integer(value))
        return error_set(err, "%s must be a whole number, without quotes", parameter->name);

    const char *unmet = unmet_range(parameter->range, json_integer_value(value));
    if (unmet)
        return error_set(err, "%s=%" JSON_INTEGER_FORMAT " must be %s", parameter->name,
                         json_integer_value(value), unmet);
    values->of[index] = (unsigned)json_integer_value(value);
    return 0;
}

static bool has_parameter(const struct tuning_kernel *kernel, const char *name)
{
    for (size_t i = 0; i < TUNING_MAX_PARAMETERS; i++) {
        if (text_equal(kernel->parameters[i].name, name))
            return true;
    }
    return false;
}

int tuning_values_read(const json_t *object, struct tuning_values *values, struct error *err)
{
    const struct tuning_kernel *kernel = values->kernel;
    const char *name;
    const json_t *value;

    if (!json_is_object(object))
        return error_set(err, "parameters must be a map of names to numbers");
    for (size_t i = 0; i < tuning_kernel_parameter_count(kernel); i++) {
        if (tuning_values_read_one(object, i, values, err) < 0)
            return -1;
    }
    json_object_foreach ((json_t *)object, name, value) {
        if (!has_parameter(kernel, name)) {
            error_set(err, "unknown parameter \"%.64s\"", name);
            return list_parameters(kernel, err);
        }
    }
    return kernel->check ? kernel->check(values, err) : 0;
}

json_t *tuning_values_to_json(const struct tuning_values *values)
{
    json_t *object = json_object();

    for (size_t i = 0; i < tuning_kernel_parameter_count(values->kernel); i++)
        json_object_set_new(object, values->kernel->parameters[i].name,
                            json_integer(values->of[i]));
    return object;
}
