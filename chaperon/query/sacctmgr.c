/* sacctmgr: `show` and `list` only, with the user's own name added to every question on people. */
#include "base/mem.h"
#include "base/text.h"
#include "chaperon/query/keyword.h"
#include "chaperon/query/output.h"
#include "chaperon/query/query.h"

static const struct query_option options[] = {
	{ AUTOCOMPLETE_ROW },
	{ ALONE("help", 'h'), .also = { "usage" } },
	{ FLAG("immediate", 'i') },
	{ FLAG("noheader", 'n') },
	{ FLAG("oneliner", 'o') },
	{ FLAG("parsable", 'p') },
	{ FLAG("parsable2", 'P') },
	{ FLAG("quiet", 'Q') },
	{ FLAG("readonly", 'r') },
	{ FLAG("associations", 's') },
	{ FLAG("verbose", 'v') },
	{ ALONE("version", 'V') },
	{ DATA_ROW("json"), .since = 2302 },
	{ DATA_ROW("yaml"), .since = 2302 },
};

enum condition_kind {
	CONDITION_VALUE,
	CONDITION_FLAG,
	CONDITION_FILLER, /* "where" */
	CONDITION_USERS,
	CONDITION_ACCOUNTS, /* where the accounts themselves are listed */
	CONDITION_REFUSED,
};

struct condition {
	const char *name;
	size_t least;
	enum condition_kind kind;
};

#define WHERE                                    \
	{ "where", 5, CONDITION_FILLER },        \
	{                                        \
		"WithDeleted", 5, CONDITION_FLAG \
	}
#define WITH_ASSOCIATIONS                                                             \
	{ "WithAssoc", 5, CONDITION_FLAG }, { "WithRawQOSLevel", 5, CONDITION_FLAG }, \
	{                                                                             \
		"WOPLimits", 4, CONDITION_FLAG                                        \
	}
#define OF_ASSOCIATIONS                                                                   \
	{ "Accounts", 2, CONDITION_VALUE }, { "Acct", 4, CONDITION_VALUE },               \
		{ "Ids", 1, CONDITION_VALUE }, { "Associations", 2, CONDITION_VALUE },    \
		{ "Clusters", 1, CONDITION_VALUE }, { "DefaultQOS", 8, CONDITION_VALUE }, \
		{ "Partitions", 3, CONDITION_VALUE }, { "Parents", 4, CONDITION_VALUE },  \
		{ "QosLevel", 1, CONDITION_VALUE },                                       \
	{                                                                                 \
		"Users", 1, CONDITION_USERS                                               \
	}

/* In each table, the first row takes a word that is no keyword. */
static const struct condition of_users[] = {
	{ "Names", 1, CONDITION_USERS },
	WHERE,
	WITH_ASSOCIATIONS,
	{ "WithCoordinators", 5, CONDITION_FLAG },
	{ "AdminLevel", 2, CONDITION_VALUE },
	{ "DefaultAccount", 8, CONDITION_VALUE },
	{ "DefaultWCKey", 8, CONDITION_VALUE },
	{ "Format", 1, CONDITION_VALUE },
	{ "WCKeys", 1, CONDITION_VALUE },
	OF_ASSOCIATIONS,
	{ 0 },
};

static const struct condition of_accounts[] = {
	{ "Names", 1, CONDITION_ACCOUNTS },
	{ "Accounts", 1, CONDITION_ACCOUNTS },
	{ "Acct", 4, CONDITION_ACCOUNTS },
	WHERE,
	WITH_ASSOCIATIONS,
	{ "WithCoordinators", 5, CONDITION_REFUSED },
	{ "Descriptions", 1, CONDITION_VALUE },
	{ "Format", 1, CONDITION_VALUE },
	{ "Organizations", 1, CONDITION_VALUE },
	OF_ASSOCIATIONS,
	{ 0 },
};

static const struct condition of_associations[] = {
	{ "Ids", 1, CONDITION_VALUE },
	WHERE,
	{ "OnlyDefaults", 2, CONDITION_FLAG },
	{ "Tree", 4, CONDITION_FLAG },
	{ "WithRawQOSLevel", 5, CONDITION_FLAG },
	{ "WithSubAccounts", 5, CONDITION_FLAG },
	{ "WOPInfo", 4, CONDITION_FLAG },
	{ "WOPLimits", 4, CONDITION_FLAG },
	{ "WOLimits", 3, CONDITION_FLAG },
	{ "Format", 1, CONDITION_VALUE },
	OF_ASSOCIATIONS,
	{ 0 },
};

static const struct condition of_qos[] = {
	{ "Names", 1, CONDITION_VALUE },
	WHERE,
	{ "QOSLevel", 1, CONDITION_VALUE },
	{ "Clusters", 1, CONDITION_VALUE },
	{ "Descriptions", 1, CONDITION_VALUE },
	{ "Format", 1, CONDITION_VALUE },
	{ "Ids", 1, CONDITION_VALUE },
	{ "PreemptMode", 8, CONDITION_VALUE },
	{ 0 },
};

static const struct condition of_clusters[] = {
	{ "Names", 1, CONDITION_VALUE },
	WHERE,
	{ "WithFed", 5, CONDITION_FLAG },
	{ "WOLimits", 3, CONDITION_FLAG },
	{ "Clusters", 3, CONDITION_VALUE },
	{ "Federations", 3, CONDITION_VALUE },
	{ "Classification", 3, CONDITION_VALUE },
	{ "Flags", 2, CONDITION_VALUE },
	{ "Format", 2, CONDITION_VALUE },
	{ "RPCVersions", 1, CONDITION_VALUE },
	{ 0 },
};

static const struct condition of_wckeys[] = {
	{ "Names", 3, CONDITION_VALUE },    WHERE,
	{ "WCKeys", 3, CONDITION_VALUE },   { "Ids", 1, CONDITION_VALUE },
	{ "Clusters", 3, CONDITION_VALUE }, { "End", 1, CONDITION_VALUE },
	{ "Format", 1, CONDITION_VALUE },   { "Start", 1, CONDITION_VALUE },
	{ "Users", 1, CONDITION_USERS },    { 0 },
};

static const struct condition of_tres[] = {
	{ "Type", 2, CONDITION_VALUE },	 WHERE,
	{ "Names", 1, CONDITION_VALUE }, { "Format", 1, CONDITION_VALUE },
	{ "Ids", 1, CONDITION_VALUE },	 { 0 },
};

static const struct entity {
	const char *name;
	size_t least;
	const struct condition *conditions; /* NULL: refused */
} entities[] = {
	{ "Accounts", 2, of_accounts },
	{ "Acct", 4, of_accounts },
	{ "Associations", 2, of_associations },
	{ "Clusters", 2, of_clusters },
	{ "QOS", 1, of_qos },
	{ "Transactions", 1, NULL },
	{ "Users", 1, of_users },
	{ "WCKeys", 1, of_wckeys },
	{ "tres", 2, of_tres },
	{ 0 },
};

/* A `show` command, rebuilt. */
struct question {
	struct strv words;
	struct strv users, accounts; /* the lists that were given */
	bool with_associations;
};

static void question_free(struct question *question)
{
	strv_free(&question->words);
	strv_free(&question->users);
	strv_free(&question->accounts);
}

static const struct condition *find_condition(const struct condition *table, const char *word,
					      const char **value)
{
	const char *equals = strchr(word, '=');
	size_t len = equals ? (size_t)(equals - word) : strlen(word);

	*value = equals ? equals + 1 : word;
	for (const struct condition *row = table; row->name; row++) {
		bool bare = row->kind == CONDITION_FLAG || row->kind == CONDITION_FILLER ||
			    row->kind == CONDITION_REFUSED;

		if (bare == !equals && keyword_matches(word, len, row->name, row->least))
			return row;
	}
	return equals ? NULL : table;
}

static int add_condition(struct question *question, const struct condition *table, const char *word,
			 struct err *err)
{
	const char *value;
	const struct condition *row = find_condition(table, word, &value);

	if (!row || row->kind == CONDITION_REFUSED || !is_text(word) || *value == '=') {
		err_set(err, "the condition \"%.100s\" is not available in the sandbox", word);
		return err_remedy(err, "leave it out");
	}
	if (row->kind == CONDITION_FLAG)
		strv_push(&question->words, row->name);
	else if (row->kind == CONDITION_VALUE)
		strv_pushf(&question->words, "%s=%s", row->name, value);
	else if (row->kind == CONDITION_USERS)
		strv_push(&question->users, value);
	else if (row->kind == CONDITION_ACCOUNTS)
		strv_split(&question->accounts, value, ",");
	question->with_associations |= streq(row->name, "WithAssoc");
	return 0;
}

static void add_user(const struct query *query, struct question *question)
{
	auto_free char *users = strv_join(&question->users, ",");
	bool mine = !question->users.n || users_include_me(query->policy, users);

	strv_pushf(&question->words, "Users=%s", mine ? query->policy->user : NO_SUCH_NAME);
}

/* Limits the question to accounts in which the user has an association. */
static int add_accounts(struct query *query, struct question *question, struct err *err)
{
	__attribute__((cleanup(client_call_free))) struct client_call call = { .name = "sacctmgr" };
	auto_strv struct strv own = { 0 };
	auto_buf struct buf text = { 0 };
	auto_buf struct buf names = { 0 };
	int status;

	strv_split(&call.args, "--noheader --parsable2 show Associations Format=Account", " ");
	strv_pushf(&call.args, "Users=%s", query->policy->user);
	status = client_capture(query->request, &call, &text, err);
	if (status != 0)
		return status;
	strv_split(&own, buf_str(&text), "\n");
	buf_add_str(&names, "Names=" NO_SUCH_NAME);
	strv_each(account, &own) {
		bool wanted = !question->accounts.n;

		strv_each(asked, &question->accounts)
			wanted |= strcasecmp(*asked, *account) == 0;
		if (wanted)
			buf_addf(&names, ",%s", *account);
	}
	strv_push(&question->words, buf_str(&names));
	if (question->with_associations || question->users.n)
		add_user(query, question);
	return 0;
}

static int show(struct query *query, struct err *err)
{
	__attribute__((cleanup(question_free))) struct question question = { 0 };
	const char *name = query->operands.n > 1 ? query->operands.v[1] : "";
	const struct entity *entity = KEYWORD_FIND(entities, name, strlen(name));
	const struct condition *table = entity ? entity->conditions : NULL;
	int status = 0;

	if (!table) {
		err_set(err, "`show %.100s` is not available in the sandbox", name);
		return err_remedy(
			err, "show an association, user, account, qos, cluster, wckey or tres");
	}
	question.with_associations = query_find(query, "associations");
	strv_split(&question.words, "--readonly -- show", " ");
	strv_push(&question.words, entity->name);
	for (size_t i = 2; i < query->operands.n; i++)
		if (add_condition(&question, table, query->operands.v[i], err) < 0)
			return -1;
	if (table == of_accounts)
		status = add_accounts(query, &question, err);
	else if (table == of_users || table == of_associations || table == of_wckeys)
		add_user(query, &question);
	/* It asks before it ignores a condition that needs WithAssoc. */
	query->call.pass_stdin = true;
	return status ? status : query_run(query, &question.words, err);
}

static int serve(struct query *query, struct err *err)
{
	static const struct {
		const char *name;
		size_t least;
		bool shows;
	} commands[] = {
		{ "help", 2, false }, { "show", 3, true },     { "list", 3, true },
		{ "ping", 4, false }, { "version", 4, false }, { 0 },
	};
	const char *word = query->operands.n ? query->operands.v[0] : "";
	__typeof__(&commands[0]) command = KEYWORD_FIND(commands, word, strlen(word));

	if (!command) {
		if (*word)
			err_set(err, "`%.100s` is refused: in the sandbox sacctmgr only reads",
				word);
		else
			err_set(err, "the interactive prompt is not available in the sandbox");
		return err_remedy(err, "give a `show` command, as in `sacctmgr show associations`");
	}
	if (command->shows)
		return show(query, err);
	strv_push(&query->call.args, command->name);
	return query_run(query, NULL, err);
}

int handle_sacctmgr(struct request *request, struct err *err)
{
	static const struct query_client client = {
		.options = options,
		.option_count = ARRAY_LEN(options),
		.serve = serve,
	};

	return query_serve(&client, request, err);
}
