#include "proxy/monitor/login.h"

#include <fcntl.h>
#include <pthread.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "proxy/field.h"
#include "proxy/limits.h"
#include "proxy/monitor/source.h"

#define LIFETIME_MAX (INT64_MAX / 4000) /* in seconds; keeps the sums below from overflowing */

static pthread_mutex_t refreshing = PTHREAD_MUTEX_INITIALIZER;
static _Atomic bool stopping;

void login_stop(void)
{
	stopping = true;
	pthread_mutex_lock(&refreshing);
}

/* One lock for all of the user's jails, on every node. It is kept out of the real home. */
static int take_lock(const struct policy *policy, struct err *err)
{
	auto_free char *path = path_join(policy->state_dir, "oauth.lock");
	auto_fd int fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
	struct flock whole = { .l_type = F_WRLCK };

	if (fd >= 0 && TEMP_FAILURE_RETRY(fcntl(fd, F_OFD_SETLKW, &whole)) == 0)
		return take_fd(&fd);
	err_errno(err, "cannot lock %s", path);
	return err_remedy(err, "set state_dir to a shared filesystem that has file locks");
}

/* The file is read under the lock, as another jail may just have used up the token in it. */
static char *read_token(struct login_refresh *refresh, const struct policy *policy, struct err *err)
{
	const struct credential *credential = refresh->credential;
	auto_free char *dir = NULL;
	char *token;

	refresh->path = source_path(policy, credential->file, err);
	refresh->file = refresh->path ? source_read_json(policy, refresh->path, err) : NULL;
	if (!refresh->file)
		return NULL;
	/* The token works once, so it is not spent if its successor could not be kept. */
	dir = path_parent(refresh->path);
	if (access(dir, W_OK) < 0) {
		err_errno(err, "could not save a new login in %s", dir);
		return NULL;
	}
	token = source_check_secret(
		json_as_str(field_get(refresh->file, credential->oauth.refresh_field)), err);
	if (!token)
		err_prefix(err, "the refresh token in %s", credential->file);
	return token;
}

char *login_begin(struct login_refresh *refresh, const struct policy *policy,
		  const struct credential *credential, struct err *err)
{
	char *token = NULL;

	pthread_mutex_lock(&refreshing);
	*refresh = (struct login_refresh){ .credential = credential };
	refresh->lock = stopping ? err_set(err, "the proxy is ending") : take_lock(policy, err);
	if (refresh->lock >= 0)
		token = read_token(refresh, policy, err);
	if (!token)
		login_end(refresh);
	return token;
}

void login_end(struct login_refresh *refresh)
{
	if (!refresh->credential)
		return;
	fd_release(&refresh->lock);
	free(refresh->path);
	json_object_put(refresh->file);
	*refresh = (struct login_refresh){ 0 };
	pthread_mutex_unlock(&refreshing);
}

static void note_times(const struct credential *credential, int64_t lifetime,
		       struct json_object *file)
{
	time_t now = time(NULL);
	char stamp[32];
	struct tm when;

	if (credential->oauth.expires_ms_field && lifetime > 0 && lifetime < LIFETIME_MAX)
		field_set(file, file, credential->oauth.expires_ms_field,
			  json_object_new_int64((now + lifetime) * 1000));
	if (credential->oauth.refreshed_at_field && gmtime_r(&now, &when) &&
	    strftime(stamp, sizeof(stamp), "%Y-%m-%dT%H:%M:%SZ", &when))
		field_set(file, file, credential->oauth.refreshed_at_field,
			  json_object_new_string(stamp));
}

int login_save(struct login_refresh *refresh, const struct policy *policy, char *const *tokens,
	       int64_t lifetime, struct err *err)
{
	const struct credential *credential = refresh->credential;
	const char *const fields[] = {
		[TOKEN_ACCESS] = credential->field,
		[TOKEN_REFRESH] = credential->oauth.refresh_field,
		[TOKEN_ID] = credential->oauth.id_field,
	};
	auto_json struct json_object *latest = source_read_json(policy, refresh->path, err);
	struct json_object *file = latest ? latest : refresh->file;
	auto_free char *text = NULL;

	for (size_t i = 0; i < ARRAY_LEN(fields); i++)
		if (strlen(tokens[i]) > OAUTH_BODY_BYTES_MAX || text_has_control(tokens[i]))
			return err_set(err,
				       "a new token is not one line, so the login is not saved");
	for (size_t i = 0; i < ARRAY_LEN(fields); i++)
		if (fields[i] && tokens[i][0])
			field_set(file, file, fields[i], json_object_new_string(tokens[i]));
	note_times(credential, lifetime, file);
	text = xasprintf("%s\n", json_text(file));
	if (file_replace(AT_FDCWD, refresh->path, text, strlen(text), 0600) == 0)
		return 0;
	err_errno(err, "cannot save the new login in %s", refresh->path);
	return err_remedy(err, "ask the user to make room, and to log in again outside the jail");
}
