# Rewrites Markdown's tables as definition lists, for the man pages: a wide table does not fit a
# terminal. A row's first cell is the term. Where there are several more, each gets its heading.
!/^ *\|/ {
	row = 0
	print
	next
}

{
	indent = substr($0, 1, index($0, "|") - 1)
	count = split($0, cell, / *\| */) - 1
}

++row == 1 {
	split($0, heading, / *\| */)
	if (count == 3)
		printf "%s*%s*\n%s: *%s*\n\n", indent, cell[2], indent, cell[3]
}

row > 2 {
	text = ""
	for (i = 3; i <= count; i++)
		if (cell[i] != "")
			text = text (text ? "; " : "") (count > 3 ? "*" heading[i] ":* " : "") cell[i]
	printf "%s%s\n%s: %s\n\n", indent, cell[2], indent, text
}
