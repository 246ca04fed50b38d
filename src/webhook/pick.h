#include <kubefpga/base/pick.h>
