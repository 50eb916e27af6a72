executable('order_service', 'main.cpp', kwargs: service_example)
