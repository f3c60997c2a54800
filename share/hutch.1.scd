hutch(1)

# NAME

hutch - run a command in a rootless sandbox

# SYNOPSIS

*hutch* [OPTIONS] AGENT [ARGS...]

*hutch run* [OPTIONS] [--] [COMMAND...]

# DESCRIPTION

The command gets the project, the system directories read-only, the hosts that
were allowed, and nothing else. When it ends, so does everything that it started.

AGENT is *claude*, *codex*, *gemini*, *opencode*, *qwen*, or a profile of yours
with a *command*. It runs with that profile, *--repo* and *--undo*, and takes the
options of *run* before its name.

# COMMANDS

; The table goes here.

# EXIT STATUS

That of the command; 128+N for signal N; 124 on timeout; 125 when hutch refuses
or fails; 126 and 127 as in a shell. *doctor* and *audit* exit 1 on a finding.

# FILES

_~/.config/hutch/profiles/NAME.toml_
	Your profiles. XDG\_CONFIG\_HOME moves them.

_~/.config/hutch/profiles/projects_
	What *grant --save* keeps for each project, and in _all.toml_ for all of them.

_~/.local/state/hutch_
	Drafts, checkpoints, caches, logins and images. XDG\_STATE\_HOME moves them.

_$XDG\_RUNTIME\_DIR/hutch_
	Records and sockets of live sandboxes. HUTCH\_RUNTIME\_DIR moves them.

# SEE ALSO

*hutch-bwrap*(1), and the full manual in _share/doc/hutch_ of this install.
