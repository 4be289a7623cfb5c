/*
 * How a job tells its login jail that a connection to it was refused: one UDP datagram, to a port
 * that both derive from the jail's id. So no file is watched, and an idle jail does not wake.
 */
#pragma once

#include "policy/policy.h"

/* On a node: sends the alert, if it can. */
void worker_alert_send(const struct policy *policy, const char *job);
/* On the submit host: returns a socket for worker_alert_receive(), or -1. */
int worker_alert_listen(const struct policy *policy);
/* Waits for a datagram. Returns the job that it names, or 0 if it is not for this jail. */
unsigned long long worker_alert_receive(const struct policy *policy, int socket);
