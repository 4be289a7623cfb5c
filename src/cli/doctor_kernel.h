/* The checks of --doctor that concern the kernel. They add findings to the checklist @list. */
#pragma once

#include "base/json.h"

void doctor_check_kernel(struct json_object *list);
/* Says which of the fence's doors this host has. */
void doctor_check_fence(struct json_object *list);
