"""Tables and figures of a study, an audit or a log, as one page and as files for a paper."""
