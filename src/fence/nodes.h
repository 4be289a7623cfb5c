/* What the fence knows of the cluster: this host, the nodes within reach, and Slurm's ports. */
#pragma once

#include "base/buf.h"
#include "fence/directory.h"

/* Appends the lines of `sjail-chaperon --describe @what`; none without Slurm. */
int nodes_describe(const struct fence_spec *spec, char *what, struct strv *lines, struct err *err);

/* Slurm knows one address of a node. This tells the project's other jails all of this host's. */
void nodes_publish_own(const struct fence_spec *spec);
/* Fills the empty @text with what @host has told, if anything. Both are for the monitor. */
void nodes_read_published(const struct fence_spec *spec, const char *host, struct buf *text);

bool nodes_is_this_host(const struct fence_spec *spec, const struct address *address);
/* Is @address on a host that the jail may reach? If not, *@failure may get why that is unsure. */
bool nodes_have_address(const struct fence_spec *spec, const struct address *address,
			char **failure);
bool nodes_find_name(const struct fence_spec *spec, const char *name, struct places *found);

/* The site's Slurm ports, valid for good, or NULL. */
const struct strv *nodes_slurm_ports(const struct fence_spec *spec, struct err *err);
