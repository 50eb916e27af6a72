# The upgrade steps from CHANGELOG.md that these programs need.

# A plain getConnection prefers the primary, as does a read after a write where the driver reports
# no position. This program expects its selector's choice.
s/\.tracer = tracer}}};$/.tracer = tracer}, .consistency = hads::Consistency::eventual, .borrowFrom = hads::BorrowFrom::any}};/
