-- Replaces one day, so it is safe to retry.
ALTER TABLE raw_orders ADD IF NOT EXISTS PARTITION (order_day = '${DAY}');

INSERT OVERWRITE TABLE orders PARTITION (order_day = '${DAY}')
SELECT DISTINCT order_id, customer_id, upper(country), amount
FROM raw_orders
WHERE order_day = '${DAY}' AND order_id IS NOT NULL;
