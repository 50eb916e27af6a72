# The upgrade steps from CHANGELOG.md that these programs need.

# A plain getConnection prefers the primary, and this program expects its selector's choice.
s/\.tracer = tracer}}};$/.tracer = tracer}, .borrowFrom = hads::BorrowFrom::any}};/
