# Turns the options of `sjail --help-all` into Markdown.
/^[A-Z].*:$/ { sub(/:$/, ""); printf "\n### %s\n\n", $0; next }
/^ +(-., )?--/ {
	sub(/^ +/, "")
	gap = index($0, "  ")
	flag = gap ? substr($0, 1, gap - 1) : $0
	if (gap)
		$0 = substr($0, gap)
	else
		getline
	sub(/^ +/, "")
	printf "- `%s`: %s\n", flag, $0
}
END { print "" }
