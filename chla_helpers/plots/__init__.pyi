from .geography import draw, draw_flags, frame, mark
from .interactive import dates_map, layer_map, picture_layer
from .maps import change_map, map_grid, true_colour
from .scores import (
    bars,
    boxes,
    convergence,
    measured_against_estimated,
    row_by_row,
)
from .stations import station_map
from .style import colours_for, log_colorbar, log_norm, log_x_axis, log_y_axis, styled
from .timelines import timeline
