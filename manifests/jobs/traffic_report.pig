-- The hundred busiest paths, and the requests by status, from logs in the Common Log Format.
lines = LOAD '$INPUT' USING TextLoader() AS (line:chararray);
parsed = FOREACH lines GENERATE
    REGEX_EXTRACT(line, '"[A-Z]+ ([^ ?"]+)', 1) AS path,
    REGEX_EXTRACT(line, '" ([0-9]{3}) ', 1) AS status;
requests = FILTER parsed BY path IS NOT NULL AND status IS NOT NULL;

by_path = GROUP requests BY path PARALLEL $E_PARALLELS;
paths = FOREACH by_path GENERATE group AS path, COUNT(requests) AS hits;
ranked = ORDER paths BY hits DESC PARALLEL $E_PARALLELS;
busiest = LIMIT ranked 100;
STORE busiest INTO '$OUTPUT/paths';

by_status = GROUP requests BY status;
statuses = FOREACH by_status GENERATE group AS status, COUNT(requests) AS hits;
STORE statuses INTO '$OUTPUT/statuses';
