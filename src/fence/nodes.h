/* What the fence knows of the cluster: this host, the nodes within reach, and Slurm's ports. */
#pragma once

#include "fence/directory.h"

/* Appends the lines of `sjail-chaperon --describe @what`; none without Slurm. */
int nodes_describe(const struct fence_spec *spec, char *what, struct strv *lines, struct err *err);

/* The same, for a subject whose lines are a name and an address. */
int nodes_fetch(const struct fence_spec *spec, char *what, struct places *list, struct err *err);

int nodes_list_own(const struct fence_spec *spec, struct places *list, struct err *err);
bool nodes_is_this_host(const struct fence_spec *spec, const struct address *address);
/* Is @address on a host that the jail may reach? If not, *@failure may get why that is unsure. */
bool nodes_have_address(const struct fence_spec *spec, const struct address *address,
			char **failure);
bool nodes_find_name(const struct fence_spec *spec, const char *name, struct places *found);
/* These two hold whether or not that host is in reach. */
bool nodes_is_submit_host(const struct fence_spec *spec, const struct address *address);
bool nodes_find_submit_host(const struct fence_spec *spec, const char *name, struct places *found);

/* The site's Slurm ports, valid for good, or NULL. */
const struct strv *nodes_slurm_ports(const struct fence_spec *spec, struct err *err);
