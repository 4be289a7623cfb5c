/* Clients that have no handler of their own. */
#include "chaperon/query/query.h"

static int refuse(struct request *request, struct err *err)
{
	err_set(err, "%s is not available in the sandbox", request->client);
	return err_remedy(err, "use squeue");
}

int handle_sacct(struct request *request, struct err *err)
{
	return refuse(request, err);
}

int handle_sacctmgr(struct request *request, struct err *err)
{
	return refuse(request, err);
}

int handle_scontrol(struct request *request, struct err *err)
{
	return refuse(request, err);
}

int handle_sdiag(struct request *request, struct err *err)
{
	return refuse(request, err);
}

int handle_seff(struct request *request, struct err *err)
{
	return refuse(request, err);
}

int handle_sinfo(struct request *request, struct err *err)
{
	return refuse(request, err);
}

int handle_sshare(struct request *request, struct err *err)
{
	return refuse(request, err);
}

int handle_sstat(struct request *request, struct err *err)
{
	return refuse(request, err);
}
