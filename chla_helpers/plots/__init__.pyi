from .charts import (
    bars,
    boxes,
    convergence,
    measured_against_estimated,
    row_by_row,
    station_map,
    timeline,
)
from .interactive import dates_map, layer_map, picture_layer
from .maps import change_map, draw, draw_flags, frame, map_grid, mark, true_colour
from .style import colours_for, log_colorbar, log_norm, log_x_axis, log_y_axis, styled
