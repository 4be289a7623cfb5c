/* The authorities that vouch for servers, read on behalf of a side that can open no file. */
#pragma once

#include "policy/policy.h"

/* Appends each of the system's and of network.ca_file once, as PEM. */
int trust_read(const struct policy *policy, struct strv *authorities, struct err *err);
