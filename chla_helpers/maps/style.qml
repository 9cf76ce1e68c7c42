<!-- Written by chla_helpers, which replaces it with its map. -->
{% set colours = ["#440154", "#414487", "#2a788e", "#22a884", "#7ad151", "#fde725"] if is_fixed else ["#e9f6ab", "#cfbc66", "#b58740", "#8a5e3a", "#563e30", "#221f1b"] -%}
<qgis version="3.22" styleCategories="Symbology">
  <pipe>
    <rasterrenderer type="singlebandpseudocolor" band="1" opacity="1" alphaBand="-1" classificationMin="{{ values[0] }}" classificationMax="{{ values[-1] }}">
      <rastershader>
        <colorrampshader colorRampType="INTERPOLATED" classificationMode="1" clip="0" minimumValue="{{ values[0] }}" maximumValue="{{ values[-1] }}">
          {%- for value in values %}
          <item value="{{ value }}" color="{{ colours[loop.index0] }}" alpha="255" label="{{ value | rounded }} {{ unit }}"/>
          {%- endfor %}
        </colorrampshader>
      </rastershader>
    </rasterrenderer>
  </pipe>
</qgis>
