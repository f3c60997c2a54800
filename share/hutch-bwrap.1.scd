hutch-bwrap(1)

# NAME

hutch-bwrap - bubblewrap's command line on hutch's launcher

# DESCRIPTION

Link it into PATH as *bwrap* to speed up the programs that call bubblewrap 0.13.
It adds no policy of hutch's.

# OPTIONS

; The table goes here.

# SEE ALSO

*hutch*(1), *bwrap*(1), and the differences in _share/doc/hutch/docs/platform/bwrap.md_ of this install.
