/* The part of --doctor that builds an empty jail with each backend. */
#pragma once

#include "cli/cli.h"

/* @policy is sealed. */
void doctor_check_backends(struct json_object *list, const struct cli *cli,
			   const struct policy *policy);
