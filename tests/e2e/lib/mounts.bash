# shellcheck shell=bash
# A jail that stays while a test changes things outside it. Load it after lib/cluster.
#
#   hold COMMAND...     starts COMMAND ./serve, which must be a way into a jail, and waits for it
#   inside TEXT         prints what bash makes of TEXT in there
#   release             ends it, and sets $status and $output
#   told TEXT           has sjail said TEXT?

write_serve() {
	alice mkdir -p talk
	put serve 755 <<-'EOF'
		#!/bin/bash
		cd "$SJAIL_PROJECT" && touch talk/ready
		until [[ $(ls talk) == *stop* ]]; do
			if [[ $(ls talk) == *question* ]]; then
				mv talk/question talk/asked
				(cd "$SJAIL_PROJECT" && bash talk/asked) >talk/partial 2>&1
				mv talk/partial talk/answer
			fi
			sleep 0.05
		done
	EOF
}

hold() {
	alice rm -rf talk
	write_serve
	spawn login alice "$@" ./serve </dev/null
	wait_for alice test -e talk/ready
}

inside() {
	alice_sh 'rm -f talk/answer; echo "$1" >talk/next; mv talk/next talk/question' "$1"
	wait_for alice test -e talk/answer
	alice cat talk/answer
}

release() {
	alice touch talk/stop
	wait_spawn
}

told() { grep -qF -- "$1" "$SPAWN_LOG"; }
