/* A step's PMIx server, which its tasks reach only through pmix-screen.h. */
#pragma once

#include "fence/fence.h"
#include "policy/hostrule.h"

/* Before 4.0 the server also listens on a Unix socket that the jail sees. This removes it. */
int pmix_close_side_door(char *const *env, struct err *err);
/* Do the variables that Slurm gave the step, in @env, put the server there? */
bool pmix_is_server(char *const *env, const struct address *address, unsigned int port);
/* Relays @client to the server until either ends. */
void pmix_serve(const struct fence_spec *spec, int client, const struct address *address,
		unsigned int port);
